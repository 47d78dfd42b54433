package cli

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptrace"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client"
	"github.com/shardkeel/shardkeel/client/admin"
	"github.com/shardkeel/shardkeel/internal/process/certs"
	"github.com/shardkeel/shardkeel/internal/process/config"
)

const (
	// A page of dead letters holds many inputs.
	maxAnswerBytes  = 256 << 20
	maxProblemBytes = 1 << 20
	// longAct is how long a gateway works on an erasure, or on many dead letters, before it answers.
	longAct       = 50 * time.Second
	unknownAdvice = "It may or may not have taken effect. Look before you repeat it; a call made with --key is safe to repeat."
)

// aboutWorkflows matches the paths of workflows, and those that take one's own type for an entity type.
var aboutWorkflows = regexp.MustCompile(`/v1/((cluster/)?workflows/|(entities/workflow|singletons/schedule)\.)`)

// conn is one command's clients and output.
type conn struct {
	api     *client.Client
	stream  *client.Client // has no deadline for the body
	admin   *admin.Client
	patient *admin.Client // waits for longAct on top of the timeout
	// timeout is how long a request may take.
	timeout time.Duration

	in       io.Reader
	out, log io.Writer
	json     bool
	writeErr error
}

func connect(cmd *cobra.Command) (*conn, error) {
	env := config.Environ()
	env.WarnUnknown(slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
	cfg, err := config.LoadCLI(env)
	if err != nil {
		return nil, usage(err, "")
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSHandshakeTimeout: cfg.Timeout, ResponseHeaderTimeout: cfg.Timeout}
	if cfg.CAFile != "" {
		pem, err := certs.ReadPEM(cfg.CAFile)
		roots := x509.NewCertPool()
		if err == nil && !roots.AppendCertsFromPEM([]byte(pem)) {
			err = errors.New("it holds no certificate")
		}
		if err != nil {
			return nil, usage(fmt.Errorf("SHARDKEEL_CA_FILE: %w", err), "Name a PEM file with the CA of the gateway's certificate.")
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	}
	// A gateway never redirects, and following would turn a command into a GET.
	untimed := http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	timed := untimed
	timed.Timeout = cfg.Timeout
	patient, patientTransport := untimed, transport.Clone()
	patientTransport.ResponseHeaderTimeout = 0
	patient.Transport, patient.Timeout = patientTransport, cfg.Timeout+longAct

	c := &conn{timeout: cfg.Timeout, in: cmd.InOrStdin(), out: cmd.OutOrStdout(), log: cmd.ErrOrStderr()}
	var errs [5]error
	if cmd.Flags().Lookup("json") != nil {
		c.json, errs[0] = cmd.Flags().GetBool("json")
	}
	// A command reports the first failure, with an exit code that says whether to run it again.
	once := client.WithRetries(0)
	c.api, errs[1] = client.NewClient(cfg.URL, once, client.WithHTTPClient(&sender{&timed, cfg.Token, "SHARDKEEL_URL"}))
	c.stream, errs[2] = client.NewClient(cfg.URL, once, client.WithHTTPClient(&sender{&untimed, cfg.Token, "SHARDKEEL_URL"}))
	c.admin, errs[3] = admin.NewClient(cfg.AdminURL, admin.WithHTTPClient(&sender{&timed, cfg.Token, "SHARDKEEL_ADMIN_URL"}))
	c.patient, errs[4] = admin.NewClient(cfg.AdminURL, admin.WithHTTPClient(&sender{&patient, cfg.Token, "SHARDKEEL_ADMIN_URL"}))
	return c, errors.Join(errs[:]...)
}

// readsTerminal reports whether a read of standard input may wait for a person.
func (c *conn) readsTerminal() bool {
	file, ok := c.in.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

// sender sends the generated clients' requests, and makes a failure of all but a success.
type sender struct {
	http           *http.Client
	token, setting string
}

func (s *sender) Do(req *http.Request) (*http.Response, error) {
	if s.token != "" {
		req.Header.Set("Authorization", "Bearer "+s.token)
	}
	// Without a connection nothing was sent, so the outcome is known.
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	resp, err := s.http.Do(req.WithContext(httptrace.WithClientTrace(req.Context(), trace)))
	check := "Check that " + s.setting + ` is the address of a running gateway; "shardkeel dev" starts one.`
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		check = "Check the host in " + s.setting + ", and set SHARDKEEL_CA_FILE if the gateway's CA is private."
	}
	if late, ok := errors.AsType[net.Error](err); ok && late.Timeout() && connected.Load() {
		err = fmt.Errorf("%w; SHARDKEEL_REQUEST_TIMEOUT gives a slow method longer", err)
	}
	if err != nil {
		return nil, lost(err, connected.Load() && writes(req), check)
	}
	if resp.StatusCode < http.StatusMultipleChoices && !strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html") {
		return resp, nil
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxProblemBytes))
	var p client.Problem
	if err != nil || json.Unmarshal(body, &p) != nil || p.Code == "" || p.Outcome == "" && mayBePassedOn(resp.StatusCode) {
		if target, err := resp.Location(); err == nil {
			check = fmt.Sprintf("It redirects to %s://%s. Set %s to the gateway's final address.", target.Scheme, target.Host, s.setting)
		}
		return nil, lost(fmt.Errorf("the answer %q is not a gateway's", resp.Status), mayBePassedOn(resp.StatusCode) && writes(req), check)
	}
	f := &failure{exit: exitRefused, err: traced(&p), problem: body, status: resp.StatusCode, header: resp.Header}
	switch {
	case p.Code == "erased": // final, so no repeat would learn more
		if p.Outcome == "unknown" {
			f.exit = exitUnknown
		}
	case p.Outcome == "unknown" && writes(req):
		f.exit, f.advice = exitUnknown, unknownAdvice
	case p.Code == "index_building":
		f.exit, f.advice = exitUnreachable, `"shardkeel indexes" shows how far it is.`
	case p.Code == "unknown_index":
		f.advice = `"shardkeel indexes" lists the indexes, and only a public one can be queried.`
	case p.Outcome == "unknown" || resp.StatusCode == http.StatusServiceUnavailable || p.Code == "busy":
		f.exit, f.advice = exitUnreachable, `Nothing was changed. Try again, or look at "shardkeel status".`
	case p.Code == "unauthenticated" || p.Code == "forbidden":
		f.advice = "Set SHARDKEEL_TOKEN or SHARDKEEL_TOKEN_FILE to a key with the scope for this."
	case (p.Code == "unknown_type" || p.Code == "unknown_method") && aboutWorkflows.MatchString(req.URL.Path):
		f.advice = `"shardkeel workflows" lists the workflows and their signals, and "shardkeel run" reaches their runs. Its start and status need a public workflow.`
	case p.Code == "unknown_type" && (strings.Contains(req.URL.Path, "/v1/cluster/") || strings.Contains(req.URL.Path, "/v1/indexes/") ||
		strings.Contains(req.URL.Path, "/_consumers/")):
		f.advice = `"shardkeel types" lists the types and the singletons.`
	case (p.Code == "unknown_type" || p.Code == "unknown_method" || p.Code == "method_not_allowed") && p.Step != nil:
		f.advice = `"shardkeel types" lists the types, the singletons and their methods.`
	case p.Code == "unknown_type" || p.Code == "unknown_method" || p.Code == "method_not_allowed":
		f.advice = `"shardkeel types" lists the types and methods, and /openapi.json the services too. Give --singleton for a singleton and --service for a service. A command takes no --query, and a private one needs --admin.`
	case p.Code == "not_found" && strings.HasPrefix(p.Detail, "no route matches"):
		f.advice = "Check the arguments, and that " + s.setting + " is the right one of the gateway's two addresses."
	}
	return nil, f
}

func traced(p *client.Problem) error { return fmt.Errorf("%w (trace %s)", p, p.TraceID) }

// mayBePassedOn reports whether a proxy may give this status for a request that it
// has passed on: when it gives up, or when its own second try is refused.
func mayBePassedOn(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
}

func writes(req *http.Request) bool { return req.Method != http.MethodGet }

// lost is the failure of a request that got no answer from a gateway.
func lost(err error, mayHaveApplied bool, advice string) error {
	if mayHaveApplied {
		return &failure{exit: exitUnknown, err: err, advice: unknownAdvice}
	}
	return &failure{exit: exitUnreachable, err: err, advice: advice}
}

// read decodes an answer, which has the zero value if it has no body.
func read[T any](resp *http.Response, err error) (T, error) {
	var v T
	if err != nil {
		return v, err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes))
	if err == nil && len(body) > 0 {
		err = json.Unmarshal(body, &v)
	}
	if err != nil {
		return v, lost(fmt.Errorf("read the answer: %w", err), writes(resp.Request), "Check SHARDKEEL_URL and SHARDKEEL_ADMIN_URL, and try again.")
	}
	return v, nil
}
