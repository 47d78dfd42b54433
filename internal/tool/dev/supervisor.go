package dev

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"
)

const (
	// A worker that has crashed is started again after firstRestart, and after twice as
	// long each further time, at most maxRestarts times in a row.
	firstRestart = time.Second
	maxRestarts  = 3
	// steadyAfter is how long a worker must run for its next crash to count as the first.
	steadyAfter = 30 * time.Second
	// slowJoin is how long a worker may take to join before the user is told.
	slowJoin = 10 * time.Second
)

// supervisor keeps the latest good build of the user's worker running. A new one
// joins before the old one leaves, as in a rolling update, because a call to a
// type with no host is refused, while one to a moving shard is held.
type supervisor struct {
	cluster *cluster
	out     io.Writer
	// announce says once that the cluster is ready. That waits for the first build's
	// outcome, so that a call which follows it finds the user's types.
	announce func()

	// Each of these may be nil. crashed waits for restart.
	serving, joining, crashed *ownWorker
	restart, slow             <-chan time.Time
	restarts                  int
}

func (s *supervisor) run(ctx context.Context, builds <-chan build) {
	for {
		var look <-chan time.Time
		if s.joining != nil {
			look = time.After(pollInterval)
		}
		select {
		case <-ctx.Done():
			s.retire(&s.joining)
			s.retire(&s.serving)
			return
		case b := <-builds:
			s.take(b)
		case <-look:
			if s.cluster.hasJoined(s.joining) {
				s.promote()
			}
		case <-s.slow:
			if s.joining != nil {
				s.say("the worker has not joined after %s; its main function must call sk.Main or App.Run", slowJoin)
			}
		case <-s.joining.done():
			s.failedToJoin()
		case <-s.serving.done():
			s.lost()
		case <-s.restart:
			program := s.crashed.cmd.Path
			s.crashed, s.restart = nil, nil
			s.start(program)
		}
	}
}

func (s *supervisor) take(b build) {
	if b.err != nil {
		s.say("the build failed:\n%v", b.err)
		s.sayWaiting()
		return
	}
	s.retire(&s.joining)
	s.retire(&s.crashed)
	s.restart, s.restarts = nil, 0
	s.start(b.program)
}

func (s *supervisor) start(program string) {
	w, err := s.cluster.startOwn(program, s.out)
	if err != nil {
		_ = os.Remove(program)
		s.say("the worker cannot start: %v", err)
		s.sayWaiting()
		return
	}
	s.joining, s.slow = w, time.After(slowJoin)
}

func (s *supervisor) promote() {
	s.retire(&s.serving)
	s.serving, s.joining = s.joining, nil
	s.say("the worker is running (pid %d)", s.serving.cmd.Process.Pid)
}

func (s *supervisor) failedToJoin() {
	w := s.joining
	if w.clashed.Load() && s.serving != nil {
		s.say("the new worker cannot run beside the old one, which therefore stops first")
		s.joining = nil
		s.retire(&s.serving)
		s.start(w.cmd.Path)
		return
	}
	s.retire(&s.joining)
	s.say("the worker exited as it started (%s)", w.cmd.ProcessState)
	s.sayWaiting()
}

func (s *supervisor) lost() {
	w := s.serving
	if time.Since(w.started) > steadyAfter {
		s.restarts = 0
	}
	if s.joining != nil || s.restarts == maxRestarts {
		s.retire(&s.serving)
		s.say("the worker exited (%s)", w.cmd.ProcessState)
		s.sayWaiting()
		return
	}
	wait := firstRestart << s.restarts
	s.restarts++
	s.serving, s.crashed, s.restart = nil, w, time.After(wait)
	s.say("the worker exited (%s); it starts again in %s", w.cmd.ProcessState, wait)
}

// retire empties one of the supervisor's places: it stops the worker there, and removes its program.
func (s *supervisor) retire(place **ownWorker) {
	w := *place
	if w == nil {
		return
	}
	*place = nil
	if w.stop(s.cluster.settings.worker.DrainTimeout) {
		_, _ = fmt.Fprintln(s.out, "dev: the worker did not stop within SHARDKEEL_DRAIN_TIMEOUT, and was killed")
	}
	_ = os.Remove(w.cmd.Path) // or else it goes with its folder
}

func (s *supervisor) sayWaiting() {
	if s.serving != nil {
		s.say("the last good worker keeps running")
	} else if s.joining == nil && s.crashed == nil {
		s.say("no worker is running; waiting for a change")
	}
}

// say reports an outcome, which comes after the banner so that it is the last thing on the screen.
func (s *supervisor) say(format string, args ...any) {
	s.announce()
	_, _ = fmt.Fprintf(s.out, "dev: "+format+"\n", args...)
}
