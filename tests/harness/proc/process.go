// Package proc builds and runs the real programs, for tests and benchmarks
// alike. It does not depend on package testing.
package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/testing/redistest/tether"
)

// Spec says how to start a process.
type Spec struct {
	Name string // for messages
	Path string
	Args []string
	// Env holds NAME=value entries, of which the last for a name counts. The
	// rest of the environment is inherited, except SHARDKEEL_* and OTEL_*.
	Env []string
	Dir string
}

// Process is a started program. It is killed when its parent ends, however
// that happens. Kill, Freeze and Thaw come from the Child.
type Process struct {
	*tether.Child
	Name string
	log  *log
}

// Start starts a process and collects its standard output and error.
func Start(spec Spec) (*Process, error) {
	p := &Process{Name: spec.Name, log: &log{}}
	cmd := exec.Command(spec.Path, spec.Args...)
	cmd.Env = append(cleanEnv(), spec.Env...)
	cmd.Dir = spec.Dir
	cmd.Stdout, cmd.Stderr = p.log, p.log
	// A grandchild that holds the output open must not hang Kill.
	cmd.WaitDelay = 2 * time.Second
	var err error
	p.Child, err = tether.Start(cmd)
	if err != nil {
		return nil, err
	}
	return p, nil
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.Done():
		return true
	default:
		return false
	}
}

// Wait waits for the process to end, and returns its exit code.
func (p *Process) Wait(ctx context.Context) (int, error) {
	select {
	case <-p.Done():
		return p.ExitCode(), nil
	case <-ctx.Done():
		return 0, fmt.Errorf("wait for %s to exit: %w", p.Name, ctx.Err())
	}
}

// Term sends SIGTERM, waits for the process to end, and returns its exit code.
func (p *Process) Term(ctx context.Context) (int, error) {
	if err := p.Signal(syscall.SIGTERM); err != nil {
		return 0, err
	}
	return p.Wait(ctx)
}

// ResidentBytes is the memory that the process holds now. It returns
// errors.ErrUnsupported on a system without /proc.
func (p *Process) ResidentBytes() (int64, error) {
	if _, err := os.Stat("/proc/self/statm"); err != nil {
		return 0, errors.ErrUnsupported
	}
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", p.Pid()))
	if err != nil {
		return 0, fmt.Errorf("read the memory of %s: %w", p.Name, err)
	}
	var size, resident int64
	if _, err := fmt.Sscan(string(statm), &size, &resident); err != nil {
		return 0, fmt.Errorf("read the memory of %s: %w", p.Name, err)
	}
	return resident * int64(os.Getpagesize()), nil
}

// Tail returns the last n lines of output.
func (p *Process) Tail(n int) string {
	lines := strings.Split(strings.TrimRight(p.Output(), "\n"), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}

// Until polls check until it returns nil. If ctx ends first, it returns what
// check last said, and if ctx has cut that check short, what the one before it said.
func Until(ctx context.Context, check func() error) error {
	var last error
	backoff := pause.Doubling(2*time.Millisecond, 50*time.Millisecond)
	for {
		err := check()
		if err == nil {
			return nil
		}
		// A check that was cut short often says less than the one before it, but it may have come much further.
		if last != nil && ctx.Err() != nil {
			return fmt.Errorf("%w: %w; the check after that was cut short: %w", ctx.Err(), last, err)
		}
		last = err
		if !pause.For(ctx, backoff.NextBackOff()) {
			return fmt.Errorf("%w: %w", ctx.Err(), last)
		}
	}
}
