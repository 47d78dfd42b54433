package dev

import (
	"os/exec"
	"syscall"
)

// startWithParentDeath has the kernel stop the child when this process dies.
func startWithParentDeath(cmd *exec.Cmd, signal syscall.Signal) (release func(), err error) {
	cmd.SysProcAttr.Pdeathsig = signal
	return func() {}, cmd.Start()
}
