package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

const (
	bulkyPackage = "github.com/shardkeel/shardkeel/bench/bulky"
	crowdSize    = 600
	// The clients that do not read are spread over this many entities.
	bulkyEntities = 8
)

// A neighbourhood is a cluster in which some clients, or a worker, misbehave.
type neighbourhood struct {
	*cluster
	client   *http.Client
	duration time.Duration
	only     string
	rows     [][]string
}

// neighbours measures what a frozen worker, stalled uploads and clients that do not read cost the others.
func neighbours(ctx context.Context, args []string) (err error) {
	n := &neighbourhood{client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 4096}, Timeout: hangAfter}}
	flags := flag.NewFlagSet("go run ./bench neighbours", flag.ExitOnError)
	flags.DurationVar(&n.duration, "duration", 2*time.Second, "how long the clients that do not read stay, on each route")
	flags.StringVar(&n.only, "only", "", "run only the cases whose title has this text")
	_ = flags.Parse(args) // It exits on an error.
	if flags.NArg() > 0 {
		return errors.New("the only flags are -duration and -only")
	}
	r, err := newRig(ctx)
	if err != nil {
		return err
	}
	defer func() { err = r.close(err) }()
	if n.cluster, err = newCluster(ctx, r); err != nil {
		return err
	}
	if n.workerSpec, err = r.build(ctx, "the bulky worker", bulkyPackage); err != nil {
		return err
	}
	if err := n.resize(ctx, 3); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{n.stallUploads, n.leaveUnread, n.freezeWorker} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	fmt.Printf("%s\n\n%s", machine(), markdown([]string{"case", "the others", "the gateway's peak, MiB"}, n.rows))
	return nil
}

// measure runs a case on a new gateway, so that the peak of memory is that case's own.
func (n *neighbourhood) measure(ctx context.Context, title string, run func() (others string, err error)) error {
	if !strings.Contains(title, n.only) {
		return nil
	}
	progress("measuring: %s", title)
	n.gateway.Kill()
	spec, err := n.build(ctx, "the gateway", proc.GatewayPackage)
	if err != nil {
		return err
	}
	if n.gateway, err = proc.StartGateway(ctx, spec); err != nil {
		return err
	}
	n.processes = append(n.processes, n.gateway.Process)
	if err := proc.Until(ctx, func() error { return n.gateway.Ready(ctx) }); err != nil {
		return err
	}
	var peak int64
	var sampler sync.WaitGroup
	sampling, stop := context.WithCancel(ctx)
	sampler.Go(func() {
		for pause(sampling, 20*time.Millisecond) {
			resident, _ := n.gateway.ResidentBytes() // zero where the system does not tell
			peak = max(peak, resident)
		}
	})
	others, err := run()
	stop()
	sampler.Wait()
	n.rows = append(n.rows, []string{title, others, fmt.Sprint(peak >> 20)})
	progress("  %s; %d MiB", others, peak>>20)
	return err
}

func (n *neighbourhood) status(ctx context.Context, method, path, body string) int {
	req, err := http.NewRequestWithContext(ctx, method, n.gateway.URL+path, strings.NewReader(body))
	if err != nil {
		return 0
	}
	return statusOf(n.client, req)
}

// statusOf sends a request and reads all of its answer. It returns zero if that fails.
func statusOf(client *http.Client, req *http.Request) int {
	resp, err := client.Do(req)
	if err != nil {
		return 0
	}
	defer func() { _ = resp.Body.Close() }()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		return 0
	}
	return resp.StatusCode
}

// keepCalling makes one call after another for d, and says how they went.
func (n *neighbourhood) keepCalling(ctx context.Context, d time.Duration, method, path, body string) string {
	var served, all int
	var slowest time.Duration
	for until := time.Now().Add(d); time.Now().Before(until) && pause(ctx, 20*time.Millisecond); all++ {
		began := time.Now()
		if n.status(ctx, method, path, body) == http.StatusOK {
			served++
		}
		slowest = max(slowest, time.Since(began))
	}
	return fmt.Sprintf("%d of %d served, within %.1f s", served, all, slowest.Seconds())
}

// stall opens connections that each send a text and then do nothing, until they are hung up.
func stall(ctx context.Context, url string, count int, text func(i int) string) (hangUp func(), err error) {
	var conns []net.Conn
	hangUp = func() {
		for _, conn := range conns {
			_ = conn.Close()
		}
	}
	for i := range count {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(url, "http://"))
		if err != nil {
			return hangUp, err
		}
		conns = append(conns, conn)
		// With its usual buffers, loopback would take a whole answer that nobody reads.
		_ = conn.(*net.TCPConn).SetReadBuffer(4096)
		_ = conn.SetDeadline(time.Now().Add(time.Second))
		_, _ = io.WriteString(conn, text(i)) // the gateway may refuse it early
	}
	return hangUp, nil
}

func (n *neighbourhood) stallUploads(ctx context.Context) error {
	const post = "POST /v1/entities/counter/a/add HTTP/1.1\r\nHost: localhost\r\n"
	const declared = post + "Content-Length: 1048576\r\n\r\n"
	large := `"` + strings.Repeat("x", 512<<10) + `"`
	for _, c := range []struct {
		count       int
		where, text string
	}{
		{260, "in a chunked body", post + "Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n"},
		{2100, "in a body of a declared length", declared + "{"},
		{600, "before the last byte of 1 MiB", declared + strings.Repeat(" ", 1<<20-1)},
		{2100, "in the headers", post},
	} {
		err := n.measure(ctx, fmt.Sprintf("%d clients stall %s", c.count, c.where), func() (string, error) {
			hangUp, err := stall(ctx, n.gateway.URL, c.count, func(int) string { return c.text })
			defer hangUp()
			return "small bodies: " + n.keepCalling(ctx, time.Second/2, http.MethodPost, "/v1/entities/counter/b/add", `{"by":1}`) +
				"; of 512 KiB: " + n.keepCalling(ctx, time.Second/2, http.MethodPost, "/v1/entities/document/b/put", large), err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// fillBulky stores the large states, and returns the path of an async command's status with a large result.
func (n *neighbourhood) fillBulky(ctx context.Context) (string, error) {
	for i := range bulkyEntities + 1 {
		if status := n.status(ctx, http.MethodPost, fmt.Sprintf("/v1/entities/bulky/%d/fill", i), ""); status != http.StatusOK {
			return "", fmt.Errorf("filling an entity gave %d", status)
		}
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, n.gateway.URL+"/v1/entities/bulky/async/give", nil)
	if err != nil {
		return "", err
	}
	req.Header.Set("Prefer", "respond-async")
	resp, err := n.client.Do(req)
	if err != nil {
		return "", err
	}
	return resp.Header.Get("Location"), resp.Body.Close()
}

func (n *neighbourhood) leaveUnread(ctx context.Context) error {
	status, err := n.fillBulky(ctx)
	if err != nil {
		return err
	}
	for _, c := range []struct {
		what, request string // {id} stands for one of the entities
		body          string
		admin, emit   bool
	}{
		{what: "a view", request: "GET /v1/entities/bulky/{id}"},
		{what: "a query", request: "GET /v1/entities/bulky/q{id}/read"},
		{what: "a command", request: "POST /v1/entities/bulky/c{id}/give"},
		{what: "a command whose body has 900 KB", request: "POST /v1/entities/bulky/c{id}/give", body: "{" + strings.Repeat(" ", 900_000) + "}"},
		{what: "a service", request: "POST /v1/services/bulk/give"},
		{what: "an async status", request: "GET " + status},
		{what: "a stream's first view", request: "GET /v1/entities/bulky/{id}/_events"},
		{what: "a stream's events", request: "GET /v1/entities/bulky/e{id}/_events", emit: true},
		{what: "an inspection", request: "GET /v1/cluster/types/bulky/entities/{id}", admin: true},
	} {
		err := n.measure(ctx, fmt.Sprintf("%d clients do not read 4 MiB of %s", crowdSize, c.what), func() (string, error) {
			url := n.gateway.URL
			if c.admin {
				url = n.gateway.AdminURL
			}
			hangUp, err := stall(ctx, url, crowdSize, func(i int) string {
				return strings.ReplaceAll(c.request, "{id}", fmt.Sprint(i%bulkyEntities)) +
					fmt.Sprintf(" HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(c.body), c.body)
			})
			defer hangUp()
			for i := 0; c.emit && i < bulkyEntities && pause(ctx, 50*time.Millisecond); i++ {
				n.status(ctx, http.MethodPost, fmt.Sprintf("/v1/entities/bulky/e%d/emit", i), "")
			}
			small := make(chan string)
			go func() {
				small <- n.keepCalling(ctx, n.duration, http.MethodPost, "/v1/entities/counter/b/add", `{"by":1}`)
			}()
			large := n.keepCalling(ctx, n.duration, http.MethodGet, fmt.Sprint("/v1/entities/bulky/", bulkyEntities), "")
			return "small answers: " + <-small + "; of 4 MiB: " + large, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// freezeWorker keeps to its rate however the answers go, as independent clients do.
func (n *neighbourhood) freezeWorker(ctx context.Context) error {
	const perSecond, duration = 2000, 8 * time.Second
	return n.measure(ctx, "one worker of three is frozen, at 2,000 calls a second", func() (string, error) {
		victim, err := n.pick(ctx, false)
		if err != nil {
			return "", err
		}
		var paths [defaultShards]string
		for shard := range paths {
			paths[shard] = "/v1/entities/counter/" + idIn(shard, "frozen") + "/add"
		}
		if err := victim.Freeze(); err != nil {
			return "", err
		}
		var all, refused, served atomic.Int64
		var calls sync.WaitGroup
		turns, sent := make(chan struct{}), 0
		go pace(ctx, turns, perSecond, time.Now().Add(duration))
		for range turns {
			shard := sent % defaultShards
			sent++
			calls.Go(func() {
				status := n.status(ctx, http.MethodPost, paths[shard], `{"by":1}`)
				if victim.owns(shard) {
					return
				}
				all.Add(1)
				switch status {
				case http.StatusOK:
					served.Add(1)
				case http.StatusTooManyRequests:
					refused.Add(1)
				}
			})
		}
		calls.Wait()
		return fmt.Sprintf("%d of %d calls to the other two served; %.2f%% got 429", served.Load(), all.Load(), 100*float64(refused.Load())/float64(all.Load())), nil
	})
}
