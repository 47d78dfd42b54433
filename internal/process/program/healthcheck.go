package program

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/config"
)

const (
	adminVariable = config.Prefix + "ADMIN_ADDR"

	healthcheckHelp = "--healthcheck exits with 0 if the program running on " + adminVariable + " is ready, else with 1."

	// healthTimeout is below that of the images' HEALTHCHECK, so that Docker records the reason.
	healthTimeout = 3 * time.Second
)

// healthcheck returns nil if the program that runs with this admin address is
// ready. It asks for readiness, because Docker restarts nothing for its health
// and Compose waits on it. No other setting is read: the check runs every few
// seconds, and must not fail for a secret's file that has since been removed.
func healthcheck(ctx context.Context, adminAddr string) error {
	addr, err := ownAddress(adminAddr)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	// TLS goes first, because a plain server turns it down at once and logs nothing.
	err = askReady(ctx, "https://"+addr)
	if errors.As(err, new(tls.RecordHeaderError)) {
		return askReady(ctx, "http://"+addr)
	}
	return err
}

func askReady(ctx context.Context, base string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, base+"/readyz", nil)
	if err != nil {
		return err
	}
	// A bare transport uses no HTTP_PROXY and follows no redirect. The certificate
	// is not checked: it is seldom for this address, and no secret is sent.
	resp, err := (&http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}).RoundTrip(req)
	if err != nil {
		return fmt.Errorf("ask %s: %w", req.URL, err)
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("not ready: %s answered %s", req.URL, resp.Status)
	}
	return nil
}

// ownAddress is where a listener on addr is reached from its own machine.
func ownAddress(addr string) (string, error) {
	host, port, err := net.SplitHostPort(strings.TrimSpace(addr))
	if err != nil || strings.TrimLeft(port, "0") == "" {
		return "", errors.New("--healthcheck needs the running program's " + adminVariable + ", with a fixed port such as :8081")
	}
	// Go listens on both families for any wildcard, and containers often lack ::1.
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port), nil
}
