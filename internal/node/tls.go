package node

import (
	"log/slog"

	"github.com/shardkeel/shardkeel/internal/certs"
	"github.com/shardkeel/shardkeel/internal/config"
	"github.com/shardkeel/shardkeel/internal/link"
	"github.com/shardkeel/shardkeel/internal/store"
)

// openSecured reads the TLS files of the link and of Redis, and prepares the store.
func openSecured(cfg config.Client, log *slog.Logger) (*store.Store, link.Security, error) {
	linkTLS, err := certs.Open(cfg.LinkFiles(), log)
	if err != nil {
		return nil, link.Security{}, err
	}
	redisTLS, err := certs.Open(cfg.RedisFiles(), log)
	if err != nil {
		return nil, link.Security{}, err
	}
	s, err := store.OpenTLS(cfg.RedisURL, cfg.ClusterName, redisTLS)
	return s, link.Security{TLS: linkTLS, Log: log}, err
}
