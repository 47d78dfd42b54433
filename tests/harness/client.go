package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/apitest"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Validation costs more than the call, and would hold back a test's load. So
// for each status a client validates the first responses and then a sample.
const (
	validateFirst = 100
	validateEvery = 50
)

// Client calls one HTTP address, and fails the test for a response that the
// OpenAPI document does not allow. It never retries a command, and is safe on
// any goroutine.
type Client struct {
	URL string

	t    testing.TB
	api  *apitest.API
	http *http.Client
	seen [1000]atomic.Int64 // by status
}

// NewClient returns a client of the API at baseURL.
func NewClient(t testing.TB, baseURL string, api *apitest.API) *Client {
	transport := &http.Transport{MaxIdleConnsPerHost: 256}
	t.Cleanup(transport.CloseIdleConnections)
	return &Client{URL: baseURL, t: t, api: api, http: &http.Client{
		Transport:     transport,
		Timeout:       Patience,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// EntityPath is the path of an entity, with its id percent-encoded.
func EntityPath(typ, id string) string { return "/v1/entities/" + typ + "/" + url.PathEscape(id) }

// SingletonPath is the path of a singleton.
func SingletonPath(name string) string { return "/v1/singletons/" + name }

// SingletonCommand is Command for a singleton.
func (c *Client) SingletonCommand(name, method, body string, headers ...string) *Response {
	return c.Do(http.MethodPost, SingletonPath(name)+"/"+method, body, headers...)
}

// SingletonView is View for a singleton.
func (c *Client) SingletonView(name string, headers ...string) *Response {
	return c.Do(http.MethodGet, SingletonPath(name), "", headers...)
}

// Command runs a command. Headers are names and values in turn.
func (c *Client) Command(typ, id, method, body string, headers ...string) *Response {
	return c.Do(http.MethodPost, EntityPath(typ, id)+"/"+method, body, headers...)
}

// Transact runs a transaction of steps, each a JSON object.
func (c *Client) Transact(steps []string, headers ...string) *Response {
	return c.Do(http.MethodPost, "/v1/transactions", `{"steps":[`+strings.Join(steps, ",")+`]}`, headers...)
}

// View reads an entity's public view.
func (c *Client) View(typ, id string, headers ...string) *Response {
	return c.Do(http.MethodGet, EntityPath(typ, id), "", headers...)
}

// Delete removes an entity.
func (c *Client) Delete(typ, id string, headers ...string) *Response {
	return c.Do(http.MethodDelete, EntityPath(typ, id), "", headers...)
}

// Do sends a request to a path that is already percent-encoded.
func (c *Client) Do(method, path, body string, headers ...string) *Response {
	r := &Response{request: fmt.Sprintf("%s %.100s", method, path)}
	req, err := http.NewRequest(method, c.URL+path, strings.NewReader(body))
	if err != nil {
		r.Err = err
		return r
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Add(headers[i], headers[i+1])
	}
	start := time.Now()
	r.Err = c.exchange(req, r)
	r.Took = time.Since(start)
	return r
}

func (c *Client) exchange(req *http.Request, r *Response) error {
	resp, err := c.http.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if n := c.seen[resp.StatusCode].Add(1); n <= validateFirst || n%validateEvery == 0 {
		if err := c.api.Validate(resp); errors.Is(err, apitest.ErrUnread) {
			return err
		} else if err != nil {
			c.t.Error(err)
		}
	}
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return err
	}
	r.Status, r.Header, r.Body = resp.StatusCode, resp.Header, strings.TrimSpace(string(body))
	if r.Status >= http.StatusBadRequest {
		if err := json.Unmarshal(body, &r.Problem); err != nil {
			c.t.Errorf("%v is no problem document: %v", r, err)
		}
	}
	return nil
}

// Response is the end of one request.
type Response struct {
	// Err says why no whole response arrived. Then Status is zero.
	Err     error
	Status  int
	Header  http.Header
	Body    string
	Problem Problem // for a status of 400 or more
	Took    time.Duration

	request string
}

// Problem holds the fields of an error that tests judge.
type Problem struct {
	Code    string `json:"code"`
	Outcome string `json:"outcome"`
	Detail  string `json:"detail"`
	TraceID string `json:"trace_id"`
	Step    *int   `json:"step"`
}

func (r *Response) String() string {
	if r.Err != nil {
		return fmt.Sprintf("no answer to %s (%v)", r.request, r.Err)
	}
	return fmt.Sprintf("%d %.400s to %s", r.Status, r.Body, r.request)
}

// ETag is the header's value, quotes included.
func (r *Response) ETag() string { return r.Header.Get("ETag") }

// Unknown reports whether the request failed and yet may have been applied.
func (r *Response) Unknown() bool { return r.Err != nil || r.Problem.Outcome == call.Unknown }

// Want ends the test unless the response has the status.
func (r *Response) Want(t testing.TB, status int) *Response {
	t.Helper()
	if r.Status != status {
		t.Fatalf("got %v, want %d", r, status)
	}
	return r
}

// WantBody ends the test unless the response is a 200 with exactly this body.
func (r *Response) WantBody(t testing.TB, body string) *Response {
	t.Helper()
	if r.Status != http.StatusOK || r.Body != body {
		t.Fatalf("got %v, want 200 %.400s", r, body)
	}
	return r
}

// WantRefusal ends the test unless the response is this problem, and says that
// the request was not applied.
func (r *Response) WantRefusal(t testing.TB, status int, code string) *Response {
	t.Helper()
	if r.Status != status || r.Problem.Code != code || r.Problem.Outcome != call.NotApplied {
		t.Fatalf("got %v, want %d %s, not applied", r, status, code)
	}
	return r
}

// WantStep ends the test unless the response is a problem that names this step, or none where that is negative.
func (r *Response) WantStep(t testing.TB, step int) *Response {
	t.Helper()
	if got := r.Problem.Step; r.Problem.Code == "" || (got == nil) != (step < 0) || got != nil && *got != step {
		t.Fatalf("got %v, want a problem at step %d", r, step)
	}
	return r
}
