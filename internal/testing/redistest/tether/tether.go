// Package tether starts child processes that cannot outlive their parent, even
// when the parent is killed and so runs no clean-up.
package tether

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
)

// Child is a started process.
type Child struct {
	cmd  *exec.Cmd
	done chan struct{}
}

// Start starts cmd and waits for it in the background.
func Start(cmd *exec.Cmd) (*Child, error) {
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", cmd.Path, err)
	}
	dismiss, err := killWithParent(cmd.Process.Pid)
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, fmt.Errorf("guard %s: %w", cmd.Path, err)
	}
	c := &Child{cmd: cmd, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ExitCode has the outcome.
		dismiss()
		close(c.done)
	}()
	return c, nil
}

// Pid is the process id.
func (c *Child) Pid() int { return c.cmd.Process.Pid }

// Done is closed once the process has ended and its output is written.
func (c *Child) Done() <-chan struct{} { return c.done }

// ExitCode waits for the process to end. It is -1 if a signal ended it.
func (c *Child) ExitCode() int {
	<-c.done
	return c.cmd.ProcessState.ExitCode()
}

// Signal sends sig. That the process has already ended is no error.
func (c *Child) Signal(sig os.Signal) error {
	if err := c.cmd.Process.Signal(sig); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("signal process %d: %w", c.Pid(), err)
	}
	return nil
}

// Kill ends the process, frozen or not, and waits until it is gone.
func (c *Child) Kill() {
	_ = c.cmd.Process.Kill() // It fails only if the process has ended.
	<-c.done
}
