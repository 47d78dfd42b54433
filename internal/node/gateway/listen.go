package gateway

import (
	"fmt"
	"net"
	"slices"
	"strings"

	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/process/config"
)

// listen takes the address in the named setting, unless that would open the
// gateway to the network by oversight. It judges what the address resolves
// to, and binds that, since a name does not say whether it is loopback.
func listen(cfg config.Gateway, setting, addr string) (*net.TCPListener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", setting, err)
	}
	if !resolved.IP.IsLoopback() && !cfg.HasCredentials() && cfg.Auth != config.AuthNone {
		return nil, fmt.Errorf(`%s=%q listens beyond loopback, and no API key is set. Do one of these:
  set SHARDKEEL_API_KEYS=name:secret:read+write+admin, with a secret from "openssl rand -hex 24"
  set SHARDKEEL_JWT_ISSUER and SHARDKEEL_JWT_AUDIENCE, to admit JWTs
  set %[1]s=127.0.0.1:%[3]d, to serve only this machine
  set SHARDKEEL_AUTH=none, to trust everyone who can reach the address`, setting, addr, resolved.Port)
	}
	if err := checkSecrets(cfg.APIKeys); err != nil && !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("%s=%q listens beyond loopback, and %w", setting, addr, err)
	}
	l, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", setting, err)
	}
	return l, nil
}

// checkSecrets refuses keys that are fit only for a gateway on loopback.
func checkSecrets(keys config.Keys) error {
	if i := slices.IndexFunc(keys, func(k config.Key) bool { return k.Short }); i >= 0 {
		return fmt.Errorf(`key %d of SHARDKEEL_API_KEYS could be guessed: `+
			`give it a secret of at least 16 bytes, such as the output of "openssl rand -hex 24"`, i+1)
	}
	return nil
}

func beyondLoopback(l net.Listener) bool { return !l.Addr().(*net.TCPAddr).IP.IsLoopback() }

// on returns the options for a listener that was made from addr.
func on(l net.Listener, addr string, o httpapi.Options) httpapi.Options {
	o.Loopback = !beyondLoopback(l)
	host, _, _ := net.SplitHostPort(addr) // listen has accepted it
	o.HostNames = append(slices.Clone(o.HostNames), strings.ToLower(strings.TrimSuffix(host, ".")))
	return o
}
