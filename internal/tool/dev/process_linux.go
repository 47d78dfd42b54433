package dev

import (
	"os/exec"
	"syscall"
)

// startWithParentDeath has the kernel stop the child when this process dies.
func startWithParentDeath(cmd *exec.Cmd) (release func(), err error) {
	cmd.SysProcAttr.Pdeathsig = syscall.SIGTERM
	return func() {}, cmd.Start()
}
