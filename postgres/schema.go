package postgres

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	schema = "shardkeel"
	// maxName is where PostgreSQL cuts a name.
	maxName = 63
)

// tables are those of one type. Their names are all that the SQL has of a user's, and they have passed the check of a type's name.
type tables struct {
	typ string
	// names has the three tables', qualified and quoted. sql puts them in a statement.
	names []string
	sql   func(string) string
}

// nameOf names one of a type's relations. No type's name has a dollar sign, so those of two types never collide.
func nameOf(typ, suffix string) string {
	if len(typ+suffix) <= maxName {
		return typ + suffix
	}
	digest := sha256.Sum256([]byte(typ))
	return fmt.Sprintf("%.40s$%x%s", typ, digest[:4], suffix)
}

func tablesOf(typ string) *tables {
	t := &tables{typ: typ}
	// A snapshot would never drop a row of a shard that cannot exist.
	words := []string{"{shard}", fmt.Sprintf("_shard integer NOT NULL CHECK (_shard >= 0 AND _shard < %d)", maxShards)}
	for _, suffix := range []string{"", "$rows", "$events"} {
		name := pgx.Identifier{schema, nameOf(typ, suffix)}.Sanitize()
		t.names, words = append(t.names, name), append(words, "{type"+suffix+"}", name)
		for _, index := range []string{suffix + "$key", suffix + "$shard"} {
			words = append(words, "{type"+index+"}", pgx.Identifier{nameOf(typ, index)}.Sanitize())
		}
	}
	t.sql = strings.NewReplacer(words...).Replace
	return t
}

// A position holds only for the very tables that it was written with, so a table that is made anew or restored gets a snapshot.
const createPositions = `
	CREATE TABLE shardkeel._positions (
		type text, shard integer, position text NOT NULL DEFAULT '', tables oid[], PRIMARY KEY (type, shard)
	) WITH (fillfactor = 25)`

// Any write but the mirror's own drops the type's positions, and so is undone by a snapshot.
// Its lock keeps that snapshot from running before the write has committed. The three tables' names begin alike, and share one.
const (
	shareLock    = `SELECT pg_advisory_xact_lock_shared(hashtext('shardkeel'), hashtext(left($1, 40)))`
	createForget = `
	CREATE FUNCTION shardkeel._forget_positions() RETURNS trigger LANGUAGE plpgsql AS
	$$ BEGIN
		IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
			RAISE 'the mirror could not undo this write to its table %; make it in READ COMMITTED', TG_TABLE_NAME;
		END IF;
		PERFORM pg_advisory_xact_lock(hashtext('shardkeel'), hashtext(left(split_part(TG_TABLE_NAME, '$', 1), 40)));
		DELETE FROM shardkeel._positions WHERE TG_RELID = ANY (tables);
		RETURN NULL;
	END $$`
	createTrigger = `
	CREATE TRIGGER forget_positions BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s
	WHEN (current_setting('shardkeel.mirror', true) IS DISTINCT FROM 'on') EXECUTE FUNCTION shardkeel._forget_positions()`
)

// createTables is in the order of tables.names.
var createTables = []string{
	`
	CREATE TABLE {type} (
		id text CONSTRAINT {type$key} PRIMARY KEY, version text NOT NULL, state jsonb NOT NULL, changed_at timestamptz NOT NULL,
		state_version integer NOT NULL, {shard}, _snapshot text NOT NULL);
	CREATE INDEX {type$shard} ON {type} (_shard)`, `
	CREATE TABLE {type$rows} (
		id text, name text, key jsonb NOT NULL, value jsonb NOT NULL, changed_at timestamptz, expires_at timestamptz,
		row_version integer NOT NULL, sort_key text COLLATE "C", {shard}, _snapshot text NOT NULL,
		CONSTRAINT {type$rows$key} PRIMARY KEY (id, name, sort_key));
	CREATE INDEX {type$rows$shard} ON {type$rows} (_shard)`, `
	CREATE TABLE {type$events} (
		id text, number bigint, name text NOT NULL, data jsonb NOT NULL, emitted_at timestamptz,
		event_id text NOT NULL, {shard}, _snapshot text NOT NULL,
		CONSTRAINT {type$events$key} PRIMARY KEY (id, number));
	CREATE INDEX {type$events$shard} ON {type$events} (_shard)`,
}

// create makes what is missing. It asks first, since IF NOT EXISTS needs the privilege even where there is nothing to do.
func (t *tables) create(ctx context.Context, pool *pgxpool.Pool) error {
	return pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		var encoding, database string
		err := tx.QueryRow(ctx, `SELECT current_setting('server_encoding'), current_database(), set_config('idle_in_transaction_session_timeout', $1, true),
			pg_advisory_xact_lock(hashtext('shardkeel'))`, frozenAfter).Scan(&encoding, &database, nil, nil)
		if err != nil {
			return err
		} else if encoding != "UTF8" && encoding != "SQL_ASCII" {
			return fmt.Errorf("the database %q has the encoding %s, which cannot hold every id and state; create one with ENCODING 'UTF8'", database, encoding)
		}
		type step struct{ exists, name, create, privilege string }
		const relation, inSchema = "to_regclass", "CREATE ON SCHEMA shardkeel"
		steps := []step{
			{"to_regnamespace", schema, "CREATE SCHEMA shardkeel", "CREATE ON DATABASE " + pgx.Identifier{database}.Sanitize()},
			{relation, "shardkeel._positions", createPositions, inSchema},
			{"to_regproc", "shardkeel._forget_positions", createForget, inSchema},
		}
		for i, name := range t.names {
			steps = append(steps, step{relation, name, t.sql(createTables[i]) + ";" + fmt.Sprintf(createTrigger, name), inSchema})
		}
		for _, s := range steps {
			var missing bool
			if err := tx.QueryRow(ctx, "SELECT "+s.exists+"($1) IS NULL", s.name).Scan(&missing); err != nil {
				return err
			} else if !missing {
				continue
			}
			if _, err := tx.Exec(ctx, s.create); err != nil {
				return withGrant(pool, fmt.Errorf("create %s: %w", s.name, err), s.privilege)
			}
		}
		return nil
	})
}
