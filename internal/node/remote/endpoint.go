package remote

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	manifestPath = "/v1/manifest"
	turnPath     = "/v1/turn"

	// replyRoom is what a reply may hold beside the largest state.
	replyRoom      = 12 << 20
	maxHeaderBytes = 64 << 10
	// dispatcherQueue is how many entities and routees may wait for one endpoint; more get "busy".
	dispatcherQueue = 4096
)

// endpoint is one base URL. Its address goes to the log, and never to a caller.
type endpoint struct {
	url        string
	secret     []byte
	timeout    time.Duration
	replyLimit int64
	dispatch   dispatch.Spec
	// patient are for the requests that may outlast timeout.
	transports, patient *transports
	log                 *slog.Logger
	warned              atomic.Int64 // the second of the last warning
	// replies and inputs bound the large ones that are being read, and checked against a schema.
	replies, inputs *budget
	// journals and attempts bound the large journals that are being posted, to be replayed and to run a step.
	journals, attempts *budget
	// replaying and judging bound the turns of workflows and of their authorizations, which have no dispatcher of the endpoint's.
	replaying, judging *semaphore.Weighted
	propagators        telemetry.Propagators
}

func newEndpoint(index int, cfg config.Remote, maxStateBytes int64, log *slog.Logger) *endpoint {
	url := cfg.RemoteEndpoints[index]
	return &endpoint{
		url: url, secret: []byte(cfg.RemoteSecret), timeout: cfg.RemoteTimeout, replyLimit: maxStateBytes + replyRoom,
		dispatch:   dispatch.Spec{Name: fmt.Sprint("remote-", index+1), Concurrency: cfg.RemoteConcurrency, Queue: dispatcherQueue},
		transports: newTransports(cfg.RemoteConcurrency, cfg.RemoteTimeout),
		patient:    newTransports(cfg.RemoteConcurrency, call.MaxTimeout+overtime),
		log:        log.With("endpoint", url), replies: newBudget(replyBudget, smallReply), inputs: newBudget(inputBudget, smallInput),
		journals: newBudget(journalBudget, smallJournal), attempts: newBudget(journalBudget, smallJournal),
		replaying: semaphore.NewWeighted(int64(cfg.RemoteConcurrency)), judging: semaphore.NewWeighted(int64(cfg.RemoteConcurrency)),
		propagators: telemetry.ReadPropagators(),
	}
}

// outage is a failure that may pass, as opposed to an answer that makes no sense.
type outage struct {
	// what completes "the endpoint …", and names no address.
	what  string
	cause error
	// unsure says that the handler may have run.
	unsure bool
	// running says that it may not have ended.
	running bool
}

func (o *outage) Error() string { return fmt.Sprintf("the endpoint %s: %v", o.what, o.cause) }

// mayPass reports whether a status tells of an outage. A proxy can give each of
// them after the handler has run: Envoy's for a reset connection is 503.
func mayPass(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return status >= 520 && status <= 530 // Cloudflare's, for an origin that it cannot reach
}

// gaveUp reports whether a status is that of a proxy which has stopped waiting for the handler.
func gaveUp(status int) bool {
	const cloudflareTimeout = 524
	return status == http.StatusGatewayTimeout || status == cloudflareTimeout
}

func (e *endpoint) sign(req *http.Request, path string, body []byte) {
	now := strconv.FormatInt(time.Now().Unix(), 10)
	mac := hmac.New(sha256.New, e.secret)
	mac.Write([]byte(now + "\n" + req.Method + "\n" + path + "\n"))
	mac.Write(body)
	req.Header.Set("Shardkeel-Timestamp", now)
	req.Header.Set("Shardkeel-Signature", "v1="+hex.EncodeToString(mac.Sum(nil)))
}

const tooSlow = "did not answer in time"

// request is what exchange sends, and how much it puts up with.
type request struct {
	method, path string
	header       http.Header
	body         []byte
	// limit is the most bytes of an answer.
	limit   int64
	timeout time.Duration
	// overtime is added to the timeout once there is a connection.
	overtime time.Duration
}

// exchange makes one signed request, and has use read the body of a 200.
func (e *endpoint) exchange(ctx context.Context, r request, use func([]byte) error) error {
	ctx, cancel := context.WithTimeout(ctx, r.timeout+r.overtime)
	defer cancel()
	var connected atomic.Bool
	if r.overtime > 0 {
		defer time.AfterFunc(r.timeout, func() {
			if !connected.Load() {
				cancel()
			}
		}).Stop()
	}
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	broken := func(err error) error {
		what, left := "cannot be reached, or broke off", connected.Load()
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			what = tooSlow
		}
		return &outage{what: what, cause: err, unsure: left, running: left}
	}

	req, err := http.NewRequestWithContext(ctx, r.method, e.url+r.path, bytes.NewReader(r.body))
	if err != nil {
		return err
	}
	req.Header = r.header
	req.Header.Set("User-Agent", "shardkeel-worker")
	e.sign(req, r.path, r.body)
	began := time.Now()
	transports := e.transports
	if r.timeout+r.overtime > e.timeout {
		transports = e.patient
	}
	transport := transports.take(began)
	defer func() { transports.done(transport, began, errors.Is(ctx.Err(), context.DeadlineExceeded)) }()
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return broken(err)
	}
	defer func() { _ = resp.Body.Close() }()
	transports.heard(transport, time.Now())
	switch status := resp.StatusCode; {
	case status == http.StatusOK:
	case status == http.StatusUnauthorized:
		// Whoever checks a request does so before it is handled, and would have refused an earlier copy too.
		return &outage{what: "refuses this worker's signature", cause: errors.New("status 401; check SHARDKEEL_REMOTE_SECRET and the clocks")}
	case mayPass(status):
		return &outage{what: "is busy or unavailable, or gave its proxy no answer", cause: fmt.Errorf("status %d", status), unsure: true, running: gaveUp(status)}
	default:
		start, _ := io.ReadAll(io.LimitReader(resp.Body, 200)) // only a hint for the log
		return fmt.Errorf("the endpoint answered with status %d and %q; a reply has status 200, and no redirect is followed", status, start)
	}
	limit := r.limit
	tooLarge := func() error { return fmt.Errorf("the endpoint's answer has more than %d bytes", limit) }
	if resp.ContentLength > limit {
		return tooLarge()
	}
	var data bytes.Buffer
	rest := io.LimitReader(resp.Body, limit+1)
	if _, err := data.ReadFrom(io.LimitReader(rest, smallReply+1)); err != nil {
		return broken(err)
	}
	if data.Len() > smallReply {
		size := resp.ContentLength
		if size < 0 { // not stated
			size = limit
		}
		release, err := e.replies.take(ctx, size)
		if err != nil {
			return &outage{what: "gives more large replies at once than this worker reads", cause: err, unsure: true}
		}
		defer release()
		data.Grow(int(max(resp.ContentLength, 0)))
		if _, err := data.ReadFrom(rest); err != nil {
			return broken(err)
		}
	}
	if int64(data.Len()) > limit {
		return tooLarge()
	}
	return use(data.Bytes())
}

func (e *endpoint) manifest(ctx context.Context) (m *manifest, err error) {
	r := request{method: http.MethodGet, path: manifestPath, header: http.Header{}, limit: maxManifestBytes, timeout: e.timeout}
	err = e.exchange(ctx, r, func(data []byte) (err error) {
		m, err = parseManifest(data)
		return err
	})
	return m, err
}
