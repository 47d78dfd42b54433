package node

import (
	"log/slog"
	"net"

	"github.com/shardkeel/shardkeel/internal/process/certs"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/storage/redis"
	"github.com/shardkeel/shardkeel/internal/wire/link"
)

// openSecured reads the TLS files of the link and of Redis, and prepares the store.
func openSecured(cfg config.Client, log *slog.Logger) (*redis.Store, link.Security, error) {
	linkTLS, err := certs.Open(cfg.LinkFiles(), log)
	if err != nil {
		return nil, link.Security{}, err
	}
	redisTLS, err := certs.Open(cfg.RedisFiles(), log)
	if err != nil {
		return nil, link.Security{}, err
	}
	s, err := redis.OpenTLS(cfg.RedisURL, cfg.ClusterName, redisTLS)
	return s, link.Security{TLS: linkTLS, Log: log}, err
}

// linkMode is plain only where no other machine can reach the link. A listener on
// loopback that advertises another address is reached through a tunnel or a proxy.
func (w *Worker) linkMode(listening net.Addr, advertised string) link.Mode {
	switch {
	case w.security.TLS != nil:
		return link.Files
	case w.alone || onLoopback(listening.String()) && onLoopback(advertised):
		return link.Plain
	}
	return link.Derived
}

// onLoopback resolves no name, since another machine may resolve it differently.
func onLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address) // an empty host is not loopback
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}
