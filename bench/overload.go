package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

const (
	overloadFactor = 5
	// Enough to keep the workload's dispatcher busy, and too few to be refused.
	peakConnections = 512
	// Twice the gateway's default cap, so that half of them are free to be refused.
	overloadConnections = 4096
)

// overload finds the most that a gateway and a worker serve, and then offers them five times that.
func overload(ctx context.Context, args []string) (err error) {
	flags := flag.NewFlagSet("go run ./bench overload", flag.ExitOnError)
	duration := flags.Duration("duration", 5*time.Second, "the length of one measurement")
	_ = flags.Parse(args) // It exits on an error.
	if flags.NArg() > 0 || *duration < time.Second {
		return errors.New("the only flag is -duration, which must be 1s or more")
	}
	r, err := newRig(ctx)
	if err != nil {
		return err
	}
	defer func() { err = r.close(err) }()
	gateway, err := r.startServedWorkload(ctx)
	if err != nil {
		return err
	}

	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(w, "handler\tpeak/s\toffered/s\tserved/s\tof peak\t429 p50, p99 ms\t200 p50, p99 ms\tgateway MiB, halfway and at the end")
	for _, s := range [][2]string{{"waits 125 ms", `{"sleep":125000000}`}, {"does nothing", `{}`}} {
		progress("measuring a handler that %s", s[0])
		peak, err := flood(ctx, gateway, s[1], peakConnections, 0, *duration)
		if err != nil {
			return err
		}
		perSecond := func(n int) float64 { return float64(n) / duration.Seconds() }
		most := perSecond(len(peak.served))
		over, err := flood(ctx, gateway, s[1], overloadConnections, overloadFactor*most, *duration)
		if err != nil {
			return err
		}
		served, offered := perSecond(len(over.served)), perSecond(len(over.served)+len(over.refused))
		_, _ = fmt.Fprintf(w, "%s\t%.0f\t%.0f (%.1fx)\t%.0f\t%.2f\t%s\t%s\t%d, %d\n", s[0], most, offered, offered/most, served, served/most,
			spread(over.refused), spread(over.served), over.resident[0]>>20, over.resident[1]>>20)
	}
	fmt.Println(machine())
	return w.Flush()
}

func (r *rig) startServedWorkload(ctx context.Context) (*proc.Gateway, error) {
	spec, err := r.build(ctx, "the gateway", proc.GatewayPackage)
	if err != nil {
		return nil, err
	}
	cluster, err := r.startWorkload(ctx)
	if err != nil {
		return nil, err
	}
	_ = cluster.Close() // these calls go through the gateway
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	gateway, err := proc.StartGateway(ctx, spec)
	if err != nil {
		return nil, err
	}
	r.processes = append(r.processes, gateway.Process)
	return gateway, proc.Until(ctx, func() error {
		_, err := callCounter(ctx, http.DefaultClient, http.MethodPost, gateway.URL+"/v1/entities/custom/0/work", "{}")
		return err
	})
}

// floodResult holds how long each answer took, and the gateway's memory halfway and at the end.
type floodResult struct {
	served, refused []time.Duration
	resident        [2]int64
}

// flood sends perSecond requests however the answers go, as long as a connection
// is free; with 0, each connection sends as fast as it is answered. It counts
// the answers that come within d, after a second in which the queues fill.
func flood(ctx context.Context, gateway *proc.Gateway, body string, connections int, perSecond float64, d time.Duration) (floodResult, error) {
	conns := make([]net.Conn, connections)
	for i := range conns {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(gateway.URL, "http://"))
		if err != nil {
			return floodResult{}, err
		}
		defer func() { _ = conn.Close() }()
		conns[i] = conn
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	from := time.Now().Add(time.Second)
	until := from.Add(d)

	var result floodResult
	var mu sync.Mutex
	var wg sync.WaitGroup
	turns := make(chan struct{})
	wg.Go(func() { pace(ctx, turns, perSecond, until) })
	for i, conn := range conns {
		request := fmt.Appendf(nil, "POST /v1/entities/custom/%d/work HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", i, len(body), body)
		answers := bufio.NewReader(conn)
		_ = conn.SetDeadline(until.Add(startTimeout))
		wg.Go(func() {
			for range turns {
				began := time.Now()
				status, err := roundTrip(conn, answers, request)
				if err != nil {
					fail(err)
					return
				}
				if now := time.Now(); now.After(from) && now.Before(until) {
					took := &result.served
					if status == http.StatusTooManyRequests {
						took = &result.refused
					}
					mu.Lock()
					*took = append(*took, now.Sub(began))
					mu.Unlock()
				}
			}
		})
	}
	for i, at := range []time.Time{from.Add(d / 2), until} {
		pause(ctx, time.Until(at))
		result.resident[i], _ = gateway.ResidentBytes() // zero where the system does not tell
	}
	wg.Wait()
	return result, context.Cause(ctx)
}

// pace hands out turns on a schedule that it catches up with, and closes the channel.
func pace(ctx context.Context, turns chan<- struct{}, perSecond float64, until time.Time) {
	defer close(turns)
	began := time.Now()
	for sent := 0.0; time.Now().Before(until); sent++ {
		for perSecond > 0 && sent > time.Since(began).Seconds()*perSecond {
			time.Sleep(time.Millisecond)
		}
		select {
		case turns <- struct{}{}:
		case <-ctx.Done():
			return
		}
	}
}

// roundTrip does without http.Client, which would take the cores that are being measured.
func roundTrip(conn net.Conn, answers *bufio.Reader, request []byte) (status int, err error) {
	if _, err := conn.Write(request); err != nil {
		return 0, err
	}
	resp, err := http.ReadResponse(answers, nil)
	if err != nil {
		return 0, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusTooManyRequests {
		text, _ := io.ReadAll(resp.Body)
		return 0, fmt.Errorf("got %s, and not 200 or 429: %s", resp.Status, text)
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return resp.StatusCode, err
}

func spread(took []time.Duration) string {
	if len(took) == 0 {
		return "none"
	}
	slices.Sort(took)
	return fmt.Sprintf("%.1f, %.1f", took[len(took)/2].Seconds()*1000, took[len(took)*99/100].Seconds()*1000)
}
