//go:build unix

package dev

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
)

const errAddressInUse = syscall.EADDRINUSE

// startChild starts a child that Ctrl-C does not reach, so that it outlasts
// the drain, and that ends when this process does, however that happens. Call
// release once the child has exited.
func startChild(cmd *exec.Cmd, lock *os.File) (release func(), err error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// The child shares the lock, which then lasts until its last write.
	cmd.ExtraFiles = []*os.File{lock}
	return startWithParentDeath(cmd)
}

func terminate(p *os.Process) error { return p.Signal(syscall.SIGTERM) }

func tryLock(f *os.File) (locked bool, err error) {
	err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, err
}
