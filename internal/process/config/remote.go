package config

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	maxEndpoints   = 32
	minSecretBytes = 16
)

// Remote holds the settings with which the stock worker reaches remote handlers.
type Remote struct {
	// RemoteEndpoints are base URLs with no trailing slash.
	RemoteEndpoints        []string      `env:"REMOTE_ENDPOINTS" form:"endpoints" unset:"none"`
	RemoteSecret           string        `env:"REMOTE_SECRET" form:"signing" secret:"true" unset:"none"`
	RemoteManifestInterval time.Duration `env:"REMOTE_MANIFEST_INTERVAL" envDefault:"10s" min:"10ms" max:"24h"`
	RemoteTimeout          time.Duration `env:"REMOTE_TIMEOUT" envDefault:"5s" min:"1ms" max:"1h"`
	RemoteConcurrency      int           `env:"REMOTE_CONCURRENCY" envDefault:"64" min:"1" max:"4096"`
}

// StockWorker holds all of the stock worker's settings.
type StockWorker struct {
	Worker
	Remote
	Postgres
}

// LoadRemote returns the settings for remote handlers, or an error that names every bad one.
func LoadRemote(e Env) (Remote, error) {
	return load(e, func(r *Remote) error {
		if len(r.RemoteEndpoints) > 0 && r.RemoteSecret == "" {
			return errors.New("SHARDKEEL_REMOTE_ENDPOINTS needs SHARDKEEL_REMOTE_SECRET or SHARDKEEL_REMOTE_SECRET_FILE; give the endpoints the same secret")
		}
		return nil
	})
}

func cleanEndpoints(s string) (string, bool) {
	var endpoints []string
	for item := range strings.SplitSeq(s, ",") {
		item = strings.TrimSpace(item)
		if item == "" {
			continue
		}
		u, err := url.Parse(strings.TrimRight(item, "/"))
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.ContainsAny(item, "?#") {
			return "", false
		}
		if !slices.Contains(endpoints, u.String()) {
			endpoints = append(endpoints, u.String())
		}
	}
	return strings.Join(endpoints, ","), len(endpoints) <= maxEndpoints
}

// endpointsFault keeps a password in a URL out of the error that refuses it.
func endpointsFault(s string) error {
	if strings.ContainsAny(s, "@?") {
		return errors.New("a URL has credentials or a query")
	}
	return nil
}

func cleanSigningSecret(s string) (string, bool) { return s, len(s) >= minSecretBytes }
