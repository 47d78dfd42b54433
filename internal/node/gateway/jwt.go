package gateway

import (
	"log/slog"
	"net"
	"net/url"

	"github.com/shardkeel/shardkeel/internal/http/auth"
	"github.com/shardkeel/shardkeel/internal/process/config"
)

// verifier returns nil where the gateway takes no JWTs.
func verifier(cfg config.Gateway, log *slog.Logger) *auth.Verifier {
	if cfg.JWKSURL == "" {
		return nil
	}
	if u, err := url.Parse(cfg.JWKSURL); err == nil && u.Scheme == "http" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
		log.Warn("SHARDKEEL_JWT_JWKS_URL is not https, so whoever can change its traffic can pass as any caller")
	}
	return auth.NewVerifier(cfg.JWKSURL, cfg.JWTIssuer, cfg.JWTAudience, log)
}
