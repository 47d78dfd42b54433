package config

import "errors"

// Postgres holds the settings of the consumer that mirrors types into PostgreSQL.
type Postgres struct {
	PostgresURL   string   `env:"POSTGRES_URL" form:"postgres" secret:"true" unset:"none"`
	PostgresTypes []string `env:"POSTGRES_TYPES" form:"names" unset:"none"`
}

// LoadPostgres returns those settings, or an error that names every bad one.
func LoadPostgres(e Env) (Postgres, error) {
	return load(e, func(p *Postgres) error {
		switch {
		case p.PostgresURL != "" && len(p.PostgresTypes) == 0:
			return errors.New("SHARDKEEL_POSTGRES_URL needs SHARDKEEL_POSTGRES_TYPES; list the types to mirror, such as wallet,order")
		case p.PostgresURL == "" && len(p.PostgresTypes) > 0:
			return errors.New("SHARDKEEL_POSTGRES_TYPES needs SHARDKEEL_POSTGRES_URL or SHARDKEEL_POSTGRES_URL_FILE")
		}
		return nil
	})
}
