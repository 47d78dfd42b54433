package dev

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
)

// exitMargin is how much longer than its drain a worker has to exit before it is killed.
const exitMargin = 2 * time.Second

// clashes are the words of a worker that cannot run beside its last build: it
// listens on a port of its own, or a type has changed its shape.
var clashes = []string{errAddressInUse.Error(), "stop every worker of the old shape first"}

// ownWorker is one process of the user's worker.
type ownWorker struct {
	cmd     *exec.Cmd
	started time.Time
	exited  chan struct{}
	// earlier are the members that were there before it.
	earlier []admin.Member
	// clashed says that its output has had one of the clashes.
	clashed atomic.Bool
}

func (c *cluster) startOwn(program string, out io.Writer) (*ownWorker, error) {
	w := &ownWorker{cmd: exec.Command(program), started: time.Now(), exited: make(chan struct{})}
	w.earlier, _ = c.gateway.Cluster().Members() // once it has served, the gateway always has a view
	w.cmd.Env = append(os.Environ(), c.ownSettings()...)
	w.cmd.Stdout, w.cmd.Stderr = relay{out, w}, relay{os.Stderr, w}
	// If this process dies, the store goes too, and a drain would only wait for it.
	return w, runChild(w.cmd, ties{orphaned: syscall.SIGKILL}, func() { close(w.exited) })
}

// ownSettings replace those that would not hold for the worker. Its log keeps its own
// level, so that the user sees what handlers log.
func (c *cluster) ownSettings() []string {
	settings := []string{
		config.Prefix + "NODE_NAME=" + c.settings.worker.NodeName + "-worker",
		config.Prefix + "LINK_ADDR=" + c.settings.worker.LinkAddr,
		config.Prefix + "ADMIN_ADDR=none",
		config.Prefix + "LOG_FORMAT=" + c.settings.worker.LogFormat, // it writes to a pipe, and cannot tell a terminal
	}
	if c.store.url != "" {
		settings = append(settings, config.Prefix+"REDIS_URL="+c.store.url)
	}
	return settings
}

// hasJoined looks for any new member, since the worker's code may choose its own name.
func (c *cluster) hasJoined(w *ownWorker) bool {
	members, _ := c.gateway.Cluster().Members()
	return slices.ContainsFunc(members, func(m admin.Member) bool {
		old := slices.ContainsFunc(w.earlier, func(e admin.Member) bool { return e.UID == m.UID })
		return m.Status == "up" && !old && c.workers[m.Name] == nil
	})
}

// done is closed once the worker has exited, and never for a nil one.
func (w *ownWorker) done() <-chan struct{} {
	if w == nil {
		return nil
	}
	return w.exited
}

// stop lets the worker drain, and reports whether it had to be killed.
func (w *ownWorker) stop(drain time.Duration) (killed bool) {
	_ = terminate(w.cmd.Process) // if this fails, the timeout takes over
	select {
	case <-w.exited:
		return false
	case <-time.After(drain + exitMargin):
		_ = w.cmd.Process.Kill()
		<-w.exited
		return true
	}
}

// relay passes on one of a worker's streams.
type relay struct {
	to   io.Writer
	from *ownWorker
}

func (r relay) Write(p []byte) (int, error) {
	for _, clash := range clashes {
		if bytes.Contains(p, []byte(clash)) {
			r.from.clashed.Store(true)
		}
	}
	_, _ = r.to.Write(p) // an error would close the pipe, and so end the worker
	return len(p), nil
}
