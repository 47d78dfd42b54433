package redistest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Available reports whether redis-server is on the PATH.
func Available() bool {
	_, err := exec.LookPath("redis-server")
	return err == nil
}

// Require ends the test with Missing unless redis-server is on the PATH.
func Require(t testing.TB) {
	t.Helper()
	if !Available() {
		Missing(t, "redis-server is not on the PATH")
	}
}

// Heavy skips the test, and says so, unless CI=true. That keeps a plain run short.
func Heavy(t testing.TB) {
	t.Helper()
	if os.Getenv("CI") != "true" {
		Missing(t, "it is heavy, and runs only with CI=true")
	}
}

// Missing skips the test because the machine lacks something, and says so even
// without -v. With CI=true it fails the test: there, nothing may be missing.
func Missing(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s, and with CI=true no test may be skipped for that", why)
	}
	pkg := strings.TrimSuffix(filepath.Base(os.Args[0]), ".test")
	announce(fmt.Sprintf("skip\t%s.%s: %s", pkg, t.Name(), why))
	t.Skip(why)
}

// announce shows a line to whoever runs the tests. The go command discards all
// that a passing package prints, so the line has to go round it: to the go
// command's own standard error where /proc offers that, else to the terminal.
func announce(line string) {
	if testing.Verbose() {
		return
	}
	for _, path := range []string{goStderr(), "/dev/tty"} {
		if f, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
			_, _ = fmt.Fprintln(f, line)
			_ = f.Close()
			return
		}
	}
	fmt.Fprintln(os.Stderr, line)
}

// goStderr is the path of the standard error of the go command that runs this
// binary, or empty. A regular file is left alone: opened anew it would have
// its own offset, and the two writers would overwrite each other.
func goStderr() string {
	parent := fmt.Sprintf("/proc/%d/", os.Getppid())
	if name, _ := os.ReadFile(parent + "comm"); string(name) != "go\n" {
		return ""
	}
	if info, err := os.Stat(parent + "fd/2"); err != nil || info.Mode().IsRegular() {
		return ""
	}
	return parent + "fd/2"
}
