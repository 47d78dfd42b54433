package redis

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// An answer that takes less than prompt changes no time-out. Redis itself ends a blocking read up to 100 ms late.
	prompt = 200 * time.Millisecond
	// lateRounds is how many late answers a request may need: for a new
	// connection's handshake, a script that Redis lacks, and a look at the master.
	lateRounds = 8
	// maxPatience is the longest wait for a request. It is some round trips of the slowest Redis on which a call succeeds.
	maxPatience = 40 * time.Second
)

// pace sets the time-out of one kind of request by how late Redis has lately answered.
//
// A time-out must be short, to leave a dead connection soon, and yet longer than Redis takes.
// Only an answer tells the two apart. So one request at a time is a scout: its caller gives up
// as any other does, but it stays, and the time of its answer lengthens the next time-outs.
// Silence lengthens none, so a frozen server or a lost connection is left as soon as ever.
type pace struct {
	// beside, if set, is that of other requests to the same server, whose lateness counts too.
	beside   *pace
	scouting atomic.Bool
	last     atomic.Pointer[lateAnswer] // nil after a prompt one
}

type lateAnswer struct {
	took time.Duration
	at   time.Time
}

func (p *pace) lateness() time.Duration {
	if p == nil {
		return 0
	}
	// An old answer may be that of a server which froze once.
	if a := p.last.Load(); a != nil && time.Since(a.at) < time.Second+3*a.took {
		return max(a.took, p.beside.lateness())
	}
	return p.beside.lateness()
}

// patience is the time-out of a request that has usual on a prompt Redis.
func (p *pace) patience(usual time.Duration) time.Duration {
	return min(usual+lateRounds*p.lateness(), maxPatience)
}

// note takes the outcome of a request. A refusal is an answer too.
func (p *pace) note(took time.Duration, err error) {
	switch {
	case err != nil && !errors.As(err, new(redis.Error)):
	case took < prompt:
		p.last.Store(nil)
	default:
		p.last.Store(&lateAnswer{took, time.Now()})
	}
}

// limit is how long a request may take on a prompt Redis.
type limit struct {
	usual time.Duration
	// blocks is a part of that for which Redis may wait on purpose.
	blocks time.Duration
}

// errLate is a time-out as the client reports one.
var errLate error = &net.OpError{Op: "read", Net: "tcp", Err: context.DeadlineExceeded}

// paced makes a request under the pace's time-out. It may go on after paced has
// returned, so it must share nothing with the caller that either of them changes.
func paced[T any](ctx context.Context, p *pace, l limit, request func(context.Context) (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	timed := func(ctx context.Context) (o outcome) {
		began := time.Now()
		o.value, o.err = request(ctx)
		p.note(time.Since(began)-l.blocks, o.err)
		return o
	}
	attempt, cancel := context.WithTimeout(ctx, p.patience(l.usual))
	defer cancel()
	if ctx.Err() != nil || !p.scouting.CompareAndSwap(false, true) {
		o := timed(attempt)
		return o.value, o.err
	}

	scout, end := context.WithTimeout(context.WithoutCancel(ctx), maxPatience)
	defer context.AfterFunc(ctx, end)()
	answered := make(chan outcome, 1)
	go func() {
		defer end()
		o := timed(scout)
		p.scouting.Store(false)
		answered <- o
	}()
	// As with any request, only a deadline ends the wait for one that has been sent.
	deadline, _ := attempt.Deadline()
	select {
	case o := <-answered:
		return o.value, o.err
	case <-time.After(time.Until(deadline)):
		var none T
		return none, errLate
	}
}

// paces has a pace for each kind of request and server.
type paces struct {
	// stream is that of the view's stream, which every process reads all the time.
	// It stands beside all others, so a rare request need not learn the lateness for itself.
	stream pace
	byName sync.Map
}

func (ps *paces) of(name string) *pace {
	p, known := ps.byName.Load(name)
	if !known {
		p, _ = ps.byName.LoadOrStore(name, &pace{beside: &ps.stream})
	}
	return p.(*pace)
}

// Patience is the time to allow for a request that needs at most usual while Redis answers promptly.
//
//go:noinline
func (s *Store) Patience(usual time.Duration) time.Duration {
	return via(s).paces.stream.patience(usual)
}

// runPaced is run under a pace.
func runPaced(ctx context.Context, p *pace, usual time.Duration, c redis.UniversalClient, script *redis.Script, call scriptCall) reply {
	values, err := paced(ctx, p, limit{usual: usual}, func(ctx context.Context) ([]any, error) {
		return run(ctx, c, script, call.keys, call.args...)
	})
	return reply{values, err}
}
