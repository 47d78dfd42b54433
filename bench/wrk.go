package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

var (
	//go:embed load.lua
	loadScript string
	//go:embed result.lua
	resultScript string
)

// wrk runs the load generator of that name.
type wrk struct {
	script  string
	threads int
	// timeout is how slow an answer may be, if not wrk's own 2 s.
	timeout time.Duration
	// typ is the counters' type, if not the built-in one.
	typ string
}

// sample is the outcome of one run, as result.lua prints it.
type sample struct {
	Requests     int64 `json:"requests"`
	DurationUS   int64 `json:"duration_us"`
	P50US        int64 `json:"p50_us"`
	P99US        int64 `json:"p99_us"`
	BadStatuses  int64 `json:"bad_statuses"`
	SocketErrors int64 `json:"socket_errors"`
}

func (s sample) rate() float64 { return float64(s.Requests) * 1e6 / float64(s.DurationUS) }
func (s sample) p50() float64  { return float64(s.P50US) / 1e3 }
func (s sample) p99() float64  { return float64(s.P99US) / 1e3 }

func newWrk(dir string, threads int) (wrk, error) {
	return newWrkOf(filepath.Join(dir, "load.lua"), loadScript, threads)
}

func newWrkOf(path, script string, threads int) (wrk, error) {
	return wrk{script: path, threads: threads}, os.WriteFile(path, []byte(script+resultScript), 0o600)
}

// run fails on any failed request, since errors are cheap and would flatter a rate.
func (w wrk) run(ctx context.Context, url string, s scenario, d time.Duration) (sample, error) {
	kind := "read"
	if s.keyed {
		kind = "keyed"
	} else if s.writes {
		kind = "write"
	}
	return w.runWith(ctx, url, s.connections, d, kind, strconv.Itoa(s.ids), rand.Text(), cmp.Or(w.typ, "counter"))
}

// runWith gives the script its own arguments.
func (w wrk) runWith(ctx context.Context, url string, connections int, d time.Duration, args ...string) (sample, error) {
	out, err := exec.CommandContext(ctx, "wrk", append([]string{
		"--threads", strconv.Itoa(min(w.threads, connections)),
		"--connections", strconv.Itoa(connections),
		"--duration", strconv.Itoa(int(d.Seconds())),
		"--timeout", strconv.Itoa(int(cmp.Or(w.timeout, 2*time.Second).Seconds())),
		"--script", w.script, url, "--",
	}, args...)...).CombinedOutput()
	if ctx.Err() != nil {
		return sample{}, ctx.Err()
	}
	if err != nil {
		return sample{}, fmt.Errorf("run wrk: %w\n%s", err, out)
	}
	return parseSample(out)
}

func parseSample(out []byte) (sample, error) {
	var s sample
	_, result, _ := bytes.Cut(out, []byte("RESULT "))
	if err := json.NewDecoder(bytes.NewReader(result)).Decode(&s); err != nil {
		return s, fmt.Errorf("read wrk's result: %w\n%s", err, out)
	}
	if s.BadStatuses > 0 || s.SocketErrors > 0 || s.Requests == 0 {
		return s, fmt.Errorf("wrk got %d responses, %d of them errors, and %d socket errors or timeouts",
			s.Requests, s.BadStatuses, s.SocketErrors)
	}
	return s, nil
}
