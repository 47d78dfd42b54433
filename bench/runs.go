package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// preferWait has a request answered when its run has ended. It is less than patience.
const preferWait = "Prefer: wait=20\r\n"

// runCaller is one connection to the routes of workflows. wrk cannot make one request follow
// from another, and an http.Client would take much more of the cores that it shares with what is measured.
type runCaller struct {
	conn    net.Conn
	answers *bufio.Reader
}

type runAnswer struct {
	Status string
	Result json.RawMessage
}

// ask makes a request to a path under /v1/workflows/. Each of the headers ends in CRLF.
func (c runCaller) ask(method, path, headers, body string) (answer runAnswer, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s %s: %w", method, path, err)
		}
	}()
	if err := c.conn.SetDeadline(time.Now().Add(patience)); err != nil {
		return answer, err
	}
	const request = "%s /v1/workflows/%s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n%s\r\n%s"
	if _, err := fmt.Fprintf(c.conn, request, method, path, c.conn.RemoteAddr(), len(body), headers, body); err != nil {
		return answer, err
	}
	resp, err := http.ReadResponse(c.answers, nil)
	if err != nil {
		return answer, err
	}
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return answer, err
	}
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusAccepted {
		return answer, fmt.Errorf("%s: %s", resp.Status, text)
	}
	err = json.Unmarshal(text, &answer)
	return answer, err
}

// start returns once the start of a run is durable.
func (c runCaller) start(path, input string) error {
	_, err := c.ask(http.MethodPost, path, "", input)
	return err
}

// finish posts a start or a signal, and requires that the run then ends as done, with a result.
func (c runCaller) finish(path, body, result string) error {
	answer, err := c.ask(http.MethodPost, path, preferWait, body)
	if err == nil && (answer.Status != "done" || string(answer.Result) != result) {
		err = fmt.Errorf("POST %s: the run is %q with the result %s, not done with %s", path, answer.Status, answer.Result, result)
	}
	return err
}

// runLoad is a closed loop of jobs on a service that has workflows.
type runLoad struct {
	name, url   string
	connections int
	// job gets each number once, from 0.
	job func(c runCaller, n int) error
	// begun counts the jobs of all calls so far. Unless a call has failed, each has ended well.
	begun atomic.Int64
}

// during begins jobs for a time. The sample lasts until the last has ended, so it leaves no backlog.
func (l *runLoad) during(ctx context.Context, d time.Duration) (sample, error) {
	until := time.Now().Add(d)
	return l.while(ctx, func() bool { return time.Now().Before(until) })
}

// times runs n jobs.
func (l *runLoad) times(ctx context.Context, n int) (sample, error) {
	var asked atomic.Int64
	return l.while(ctx, func() bool { return asked.Add(1) <= int64(n) })
}

// while fails on any failed job, since errors are cheap and would flatter a rate.
func (l *runLoad) while(ctx context.Context, more func() bool) (sample, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	began, times := time.Now(), make([][]time.Duration, l.connections)
	var callers sync.WaitGroup
	for i := range times {
		callers.Go(func() {
			var err error
			if times[i], err = l.call(ctx, more); err != nil {
				fail(err)
			}
		})
	}
	callers.Wait()
	took, all := time.Since(began), slices.Concat(times...)
	if err := context.Cause(ctx); err != nil {
		return sample{}, fmt.Errorf("%s: %w", l.name, err)
	} else if len(all) == 0 {
		return sample{}, fmt.Errorf("%s: no run has begun", l.name)
	}
	p99, _ := percentiles(all)
	return sample{Requests: int64(len(all)), DurationUS: took.Microseconds(), P50US: all[len(all)/2].Microseconds(), P99US: p99.Microseconds()}, nil
}

// call runs jobs one after another on a new connection, and returns how long each took.
func (l *runLoad) call(ctx context.Context, more func() bool) (times []time.Duration, _ error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(l.url, "http://"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	c := runCaller{conn, bufio.NewReader(conn)}
	for more() {
		began := time.Now()
		if err := l.job(c, int(l.begun.Add(1))-1); err != nil {
			return nil, err
		}
		times = append(times, time.Since(began))
	}
	return times, nil
}
