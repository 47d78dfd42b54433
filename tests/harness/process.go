// Package harness runs the real programs for whole-system tests.
//
// A Cluster starts gateways and workers on a Redis from package redistest.
// Every process ends with its test, shows its log if the test failed, and
// fails the test if it reported a data race. Whatever can fail the test belongs
// on the test's own goroutine, except where a comment says otherwise.
package harness

import (
	"context"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

// Patience bounds every wait. These tests judge what happens, not how fast.
const Patience = 30 * time.Second

// shownLines is how much of each process's log a failed test shows.
const shownLines = 60

// Eventually waits until check returns nil, and otherwise fails the test with
// what check last said.
func Eventually(t testing.TB, what string, check func(ctx context.Context) error) {
	t.Helper()
	ctx := patient(t)
	if err := proc.Until(ctx, func() error { return check(ctx) }); err != nil {
		t.Fatalf("waiting for %s: %v", what, err)
	}
}

func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Process is a program that runs for a test.
type Process struct {
	*proc.Process
	t      testing.TB
	frozen bool
}

// Start starts any program, and waits for nothing.
func Start(t testing.TB, spec proc.Spec) *Process {
	t.Helper()
	p, err := proc.Start(spec)
	if err != nil {
		t.Fatal(err)
	}
	return adopt(t, p)
}

func adopt(t testing.TB, p *proc.Process) *Process {
	t.Cleanup(func() {
		p.Kill()
		if report := p.Race(); report != "" {
			t.Errorf("%s has a data race:\n%s", p.Name, report)
		}
		if t.Failed() {
			t.Logf("the log of %s ends:\n%s", p.Name, p.Tail(shownLines))
		}
	})
	return &Process{Process: p, t: t}
}

// Wait waits for the process to end, and returns its exit code.
func (p *Process) Wait() int {
	p.t.Helper()
	code, err := p.Process.Wait(patient(p.t))
	p.must(err)
	return code
}

// Term sends SIGTERM, waits for the process to end, and returns its exit code.
func (p *Process) Term() int {
	p.t.Helper()
	code, err := p.Process.Term(patient(p.t))
	p.must(err)
	return code
}

// Freeze stops the process with SIGSTOP.
func (p *Process) Freeze() {
	p.t.Helper()
	p.must(p.Process.Freeze())
	p.frozen = true
}

// Thaw lets a frozen process go on.
func (p *Process) Thaw() {
	p.t.Helper()
	p.must(p.Process.Thaw())
	p.frozen = false
}

// AwaitRecord waits for a log line with the message, and returns the latest.
func (p *Process) AwaitRecord(msg string) proc.Record {
	p.t.Helper()
	r, err := p.Process.AwaitRecord(patient(p.t), msg)
	p.must(err)
	return r
}

func (p *Process) running() bool { return !p.frozen && !p.Exited() }

func (p *Process) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}
