//go:build unix && !linux

package dev

import (
	"fmt"
	"os/exec"
	"strconv"
	"syscall"
)

// startWithParentDeath stands in for Linux's parent-death signal. A shell waits on a pipe
// that only this process holds open, and stops the child when the pipe closes.
func startWithParentDeath(cmd *exec.Cmd, signal syscall.Signal) (release func(), err error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	guard := exec.Command("/bin/sh", "-c", `read -r line; kill "-$1" "$0"`, strconv.Itoa(cmd.Process.Pid), strconv.Itoa(int(signal)))
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err = guard.StdinPipe()
	if err == nil {
		err = guard.Start()
	}
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, fmt.Errorf("start the shell that guards it: %w", err)
	}
	return func() {
		_ = guard.Process.Kill()
		_ = guard.Wait()
	}, nil
}
