package workflow

import (
	"context"
	"errors"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/router/throttle"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// A step waits in memory for its service's limits for permitPatience, or for its key's for keyPatience. Then its run makes way.
	permitPatience, keyPatience = 2 * time.Second, 200 * time.Millisecond
	// suspectPause spaces the tries of a step or a run that must wait for another which runs alone.
	suspectPause = 50 * time.Millisecond
)

// grant is the room for one attempt: a slot, any permit, and the mark of a suspect. Without slot it is a refusal.
type grant struct {
	task   *task
	slots  chan struct{}
	permit *throttle.Permit
	leave  func(ran bool)
	// final says that the step has ended too many workers.
	final *call.Error
}

// giveBack is for a grant that is not used.
func (g *grant) giveBack() {
	if g.slots != nil {
		<-g.slots
	}
	g.permit.End()
	g.clear(false)
	g.slots, g.permit = nil, nil
}

func (g *grant) clear(ran bool) {
	if g.leave != nil {
		g.leave(ran)
	}
}

func (t *task) limited() bool { return t.Task.Limit.Limits.Applies(t.Task.Limit.Key) }

func (f *Flow) grantAtOnce(t *task) *grant {
	if t.suspect || t.limited() {
		return nil
	}
	select {
	case f.host.slots <- struct{}{}:
		return &grant{task: t, slots: f.host.slots}
	default:
		return nil
	}
}

// ask waits for a grant, and posts it or the refusal.
func (f *Flow) ask(t *task, suspect bool, timeout time.Duration) {
	g := &grant{task: t}
	takeSlot := func() {
		select {
		case f.host.slots <- struct{}{}:
			g.slots = f.host.slots
		case <-f.asking.Done():
		}
	}
	// without gives the slot to the workflow's other steps meanwhile.
	without := func(wait func()) {
		g.giveBack()
		wait()
		takeSlot()
	}
	takeSlot()
	granted := g.slots != nil
	if granted && t.limited() {
		g.permit = f.awaitPermit(t.Task.Limit, timeout, without)
		granted = g.permit != nil && g.slots != nil
	}
	if granted && suspect {
		g.leave, g.final = f.host.enterSuspect(f.asking, t.Key, timeout)
		granted = g.leave != nil
	}
	if !granted {
		g.giveBack()
	}
	if !f.post(g) {
		g.giveBack()
	}
}

func (f *Flow) awaitPermit(r throttle.Request, timeout time.Duration, idle func(wait func())) *throttle.Permit {
	ctx, cancel := context.WithTimeout(f.asking, permitPatience)
	defer cancel()
	began := time.Now()
	r.Time, r.Idle, r.Yields = timeout, idle, func() bool { return time.Since(began) >= keyPatience }
	permit, err := f.host.env.Throttle.Enter(ctx, r)
	f.host.env.Telemetry.ThrottleWait(r.Service, time.Since(began))
	if err != nil && !errors.Is(err, throttle.ErrFull) && !errors.Is(err, throttle.ErrKeyFull) && f.asking.Err() == nil {
		f.Logger().Warn("a step has a limit, and Redis did not count its attempt", "error", err)
	}
	return permit
}

// enterSuspect waits until something that may have ended a worker can run under a mark. It returns neither result if ctx ends first.
func (w *workflow) enterSuspect(ctx context.Context, mark string, timeout time.Duration) (leave func(ran bool), final *call.Error) {
	for {
		leave, refusal := w.env.Suspects.Enter(ctx, mark, timeout)
		if refusal.Receipt.Final {
			return nil, refusal.Err
		} else if refusal.Err == nil || !pause.For(ctx, suspectPause) {
			return leave, nil
		}
	}
}

// granted takes what ask has posted.
func (f *Flow) granted(g *grant) {
	switch t := g.task; {
	case f.halting || t.ended != nil:
		g.giveBack()
	case g.final != nil:
		f.parkSuspect(t.Name, t.Key, g.final)
	case g.slots == nil:
		wait := patience(t.since(f))
		f.release(t, false, call.Retrying{First: wait, Longest: wait, Jitter: true}.Pause(t.Key, 1))
	default:
		f.claim(g)
	}
}
