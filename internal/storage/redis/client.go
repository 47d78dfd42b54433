package redis

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/shardkeel/shardkeel/internal/process/certs"
)

// The loops that use a Store retry by themselves and give every command a
// deadline, so the client makes one attempt and its own timeout is a backstop.
const (
	noRetries   = -1
	ioTimeout   = 30 * time.Second
	dialTimeout = time.Second
	poolSize    = 16
)

var (
	errBadURL   = errors.New("it is not a Redis URL; check its scheme, database and options, and percent-encode the password")
	errNoMaster = errors.New("it names no master; add ?master_name=NAME")
)

// newClient returns a client for the topology that the URL's scheme names.
func newClient(rawURL string, files *certs.Source) (redis.UniversalClient, error) {
	scheme, rest, found := strings.Cut(rawURL, "://")
	base, topology, _ := strings.Cut(strings.ToLower(scheme), "+")
	plain := base + "://" + rest

	if files != nil && base != "rediss" {
		return nil, errors.New("a SHARDKEEL_REDIS_TLS_* setting is given, but SHARDKEEL_REDIS_URL has no TLS; begin it with rediss://, rediss+sentinel:// or rediss+cluster://")
	}

	var client redis.UniversalClient
	var err error
	switch {
	case !found || strings.Contains(rest, "#"):
		// The parser would drop what follows a #, and dial a part of the password.
		err = errBadURL
	case topology == "":
		client, err = newSingleClient(plain, files)
	case topology == "sentinel":
		client, err = newSentinelClient(plain, files)
	case topology == "cluster":
		client, err = newClusterClient(plain, files)
	default:
		err = fmt.Errorf("unknown topology %q", topology)
	}
	if err == nil {
		return client, nil
	}
	// The parsers quote what they cannot read, and a password that is not
	// escaped can end up in any part of the URL.
	secret := strings.Contains(rawURL, "@") || strings.Contains(strings.ToLower(rawURL), "password")
	if secret && !errors.Is(err, errNoMaster) || errors.As(err, new(*url.Error)) {
		err = errBadURL
	}
	return nil, fmt.Errorf("read SHARDKEEL_REDIS_URL: %w", err)
}

func noMaintenance() *maintnotifications.Config {
	return &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
}

func newSingleClient(rawURL string, files *certs.Source) (redis.UniversalClient, error) {
	o, err := redis.ParseURL(rawURL)
	if err != nil {
		return nil, err
	}
	o.Dialer = tlsDialer(o.TLSConfig, files)
	return newDirectClient(o), nil
}

// newDirectClient returns a client of one server.
func newDirectClient(o *redis.Options) *redis.Client {
	o.Protocol, o.DisableIdentity, o.MaintNotificationsConfig = 2, true, noMaintenance()
	o.MaxRetries, o.PoolSize, o.ContextTimeoutEnabled = noRetries, poolSize, true
	o.DialTimeout, o.ReadTimeout, o.WriteTimeout = dialTimeout, ioTimeout, ioTimeout
	client := redis.NewClient(o)
	client.AddHook(alwaysDial{})
	return client
}

func newSentinelClient(rawURL string, files *certs.Source) (redis.UniversalClient, error) {
	o, err := redis.ParseFailoverURL(rawURL)
	if err != nil {
		return nil, err
	}
	if o.MasterName == "" {
		return nil, errNoMaster
	}
	return followSentinels(o, tlsDialer(o.TLSConfig, files)), nil
}

func newClusterClient(rawURL string, files *certs.Source) (redis.UniversalClient, error) {
	o, err := redis.ParseClusterURL(rawURL)
	if err != nil {
		return nil, err
	}
	o.ReadOnly, o.RouteByLatency, o.RouteRandomly = false, false, false
	o.Protocol, o.DisableIdentity, o.MaintNotificationsConfig = 2, true, noMaintenance()
	o.MaxRetries, o.PoolSize, o.ContextTimeoutEnabled = noRetries, poolSize, true
	o.DialTimeout, o.ReadTimeout, o.WriteTimeout = dialTimeout, ioTimeout, ioTimeout
	o.Dialer = tlsDialer(o.TLSConfig, files)
	// This client repeats some commands regardless, and a whole lane waits meanwhile.
	o.MinRetryBackoff, o.MaxRetryBackoff = time.Millisecond, 4*time.Millisecond
	client := redis.NewClusterClient(o)
	client.OnNewNode(func(node *redis.Client) { node.AddHook(alwaysDial{}) })
	return client, nil
}

type dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

// tlsDialer gives each connection the files as they are by then. It is nil
// where the URL asks for no TLS. Sentinels and cluster nodes announce addresses
// that a certificate may lack, so the URL's host is accepted for them too.
func tlsDialer(fromURL *tls.Config, files *certs.Source) dialer {
	if fromURL == nil {
		return nil
	}
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		host, _, err := net.SplitHostPort(addr)
		if err != nil {
			return nil, err
		}
		if host == "" {
			// An empty name would stand for any.
			return nil, fmt.Errorf("the address %q has no host to check a certificate against", addr)
		}
		config := files.Client(cmp.Or(fromURL.ServerName, host), host)
		// The settings ask for a check, so the URL's skip_verify yields to them.
		if fromURL.InsecureSkipVerify && files == nil {
			config.VerifyConnection = nil
		}
		conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return &lazyTLS{Conn: tls.Client(conn, config)}, nil
	}
}

// lazyTLS shakes hands in its first write. A late Redis is late with that too, so it
// falls under the command's time-out, which allows for lateness, and not under the dial's.
type lazyTLS struct {
	*tls.Conn
	begun atomic.Bool
}

// SetWriteDeadline also bounds the reads of the handshake.
func (c *lazyTLS) SetWriteDeadline(t time.Time) error {
	if c.begun.Swap(true) {
		return c.Conn.SetWriteDeadline(t)
	}
	return c.SetDeadline(t)
}

// alwaysDial hides failed dials from the pool, which after a run of them would
// stop dialling and probe once a second: too slow a recovery. The command that
// wanted the connection still gets the dial's error.
type alwaysDial struct{}

func (alwaysDial) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := next(ctx, network, addr)
		if err != nil {
			return failedConn{err}, nil
		}
		return conn, nil
	}
}

func (alwaysDial) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (alwaysDial) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

// failedConn is a connection whose dial failed.
type failedConn struct{ err error }

func (c failedConn) Read([]byte) (int, error)       { return 0, c.err }
func (c failedConn) Write([]byte) (int, error)      { return 0, c.err }
func (failedConn) Close() error                     { return nil }
func (failedConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (failedConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (failedConn) SetDeadline(time.Time) error      { return nil }
func (failedConn) SetReadDeadline(time.Time) error  { return nil }
func (failedConn) SetWriteDeadline(time.Time) error { return nil }
