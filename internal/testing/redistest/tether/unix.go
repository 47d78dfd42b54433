//go:build unix

package tether

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// killWithParent leaves a shell reading a pipe that only this process holds,
// so the read ends when this process does. Unlike a parent-death signal, that
// works beyond Linux and is not tied to the thread that forked. The shell
// ignores Ctrl-C, which a frozen child would survive.
func killWithParent(pid int) (dismiss func(), err error) {
	guard := exec.Command("/bin/sh", "-c", `trap '' INT TERM HUP QUIT; read line || kill -9 "$0"`, strconv.Itoa(pid))
	pipe, err := guard.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := guard.Start(); err != nil {
		return nil, err
	}
	return func() {
		_, _ = pipe.Write([]byte("\n"))
		_ = guard.Wait()
	}, nil
}

// Freeze stops the process with SIGSTOP. Its sockets stay open and silent.
func (c *Child) Freeze() error {
	if err := c.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	// The signal takes a moment to reach every thread, and one that still runs
	// could answer a request sent after Freeze.
	for deadline := time.Now().Add(10 * time.Second); !c.stopped(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("process %d still runs 10s after SIGSTOP", c.Pid())
		}
	}
	return nil
}

// Thaw lets a frozen process go on.
func (c *Child) Thaw() error { return c.Signal(syscall.SIGCONT) }

// stopped reports whether no thread runs. Without /proc it has to assume so.
func (c *Child) stopped() bool {
	dir := fmt.Sprintf("/proc/%d/task/", c.Pid())
	threads, _ := os.ReadDir(dir)
	for _, thread := range threads {
		raw, err := os.ReadFile(dir + thread.Name() + "/stat")
		if err != nil {
			continue
		}
		stat := string(raw)
		afterName := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
		if len(afterName) > 0 && !strings.ContainsAny(afterName[0], "TtZX") {
			return false
		}
	}
	return true
}
