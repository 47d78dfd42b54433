//go:build unix

package dev

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
)

const (
	errAddressInUse = syscall.EADDRINUSE
	programSuffix   = ""
)

// startChild starts a child that Ctrl-C does not reach, so that it outlasts
// the drain, and that ends when this process does, however that happens. Call
// release once the child has exited, to end what it has started in turn.
func startChild(cmd *exec.Cmd, t ties) (release func(), err error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if t.lock != nil {
		cmd.ExtraFiles = []*os.File{t.lock}
	}
	unguard, err := startWithParentDeath(cmd, t.orphaned)
	if err != nil {
		return nil, err
	}
	return func() {
		unguard()
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // the group is usually empty
	}, nil
}

// sweeper is a command that removes dir once its input has ended. It does so twice,
// since a compiler may still be writing there the first time.
func sweeper(dir string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", "-c", `PATH=/bin:/usr/bin:$PATH; read -r line; rm -rf "$0"; sleep 2; rm -rf "$0"`, dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

func terminate(p *os.Process) error { return p.Signal(syscall.SIGTERM) }

func tryLock(f *os.File) (locked bool, err error) {
	err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, err
}
