package link

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/wire/link/linkpb"
)

const (
	// PingEvery is the usual time between pings.
	PingEvery = time.Second
	// A stream that leaves a ping unanswered for this many ping timeouts is
	// replaced, since TCP can take far longer to notice that a path is back.
	pingTimeoutsToRedial = 5

	// firstDial is how long a member that has never answered counts as new.
	firstDial = 500 * time.Millisecond

	minHandshake = 2 * time.Second
	firstRedial  = 5 * time.Millisecond
	lastRedial   = 250 * time.Millisecond
)

// peer keeps one standing stream to one member.
type peer struct {
	*PoolOptions
	at    Endpoint
	hello Hello
	// onUsable is called whenever calls can be sent again.
	onUsable func()
	// usable is the stream, while there is one and it answers pings.
	usable atomic.Pointer[conn]

	mu sync.Mutex
	// badSince is when the member last answered or should have, and zero while usable.
	badSince time.Time
	// closedAt is when the other end closed the standing stream, and zero once
	// there is a new one.
	closedAt time.Time
	// refused says that the last dial failed outright or met another UID.
	refused bool
	// mismatched says that the last dial met a live process with other TLS
	// settings, and warned that this was logged since the last stream.
	mismatched, warned bool
	// dialedAt is when the dial under way began, and zero between dials.
	dialedAt time.Time
	// untried says that there has been no stream yet.
	untried bool
}

func (p *peer) run(ctx context.Context) {
	redial := pause.Doubling(firstRedial, lastRedial)
	for {
		if p.connect(ctx) {
			redial.Reset()
		}
		if !pause.For(ctx, redial.NextBackOff()) {
			return
		}
	}
}

// connect dials and keeps the stream for as long as it lasts. It reports
// whether there was one.
func (p *peer) connect(ctx context.Context) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	p.mu.Lock()
	p.dialedAt = time.Now()
	p.mu.Unlock()
	unanswered := time.AfterFunc(max(minHandshake, p.PingTimeout), cancel)
	stream, err := p.Network.Dial(ctx, p.at, p.hello)
	var first *linkpb.Replies
	if err == nil {
		defer stream.Close()
		first, err = stream.Recv()
	}
	// A member that is dismissed just as it accepts says goodbye in its first frame.
	if inTime := unanswered.Stop(); err != nil || !inTime || first.GetGoodbye() {
		if errors.Is(err, ErrMismatch) {
			p.setMismatched(err)
		} else {
			p.setRefused(inTime)
		}
		return false
	}

	c := newConn(stream)
	p.setUsable(c)
	var loops sync.WaitGroup
	loops.Go(func() { c.send(ctx) })
	loops.Go(func() {
		defer cancel()
		p.keepPinging(ctx, c)
	})
	c.receive()
	closedByPeer := ctx.Err() == nil
	cancel()
	loops.Wait()
	p.setUnusable(time.Now(), closedByPeer)
	return true
}

// keepPinging returns when ctx ends or the stream should be replaced.
func (p *peer) keepPinging(ctx context.Context, c *conn) {
	// await reports whether a pong came within d.
	await := func(pongs <-chan struct{}, d time.Duration) bool {
		select {
		case <-pongs:
			return true
		case <-ctx.Done():
		case <-time.After(d):
		}
		return false
	}
	for await(nil, p.PingEvery); ctx.Err() == nil; await(nil, p.PingEvery) {
		sentAt := time.Now()
		c.sendPing()
		if await(c.pongs, p.PingTimeout) {
			continue
		}
		p.setUnusable(sentAt, false)
		if !await(c.pongs, (pingTimeoutsToRedial-1)*p.PingTimeout) {
			return
		}
		p.setUsable(c)
	}
}

func (p *peer) setUsable(c *conn) {
	p.mu.Lock()
	p.badSince, p.closedAt, p.refused, p.untried = time.Time{}, time.Time{}, false, false
	p.mismatched, p.warned = false, false
	p.usable.Store(c)
	p.mu.Unlock()
	p.onUsable()
}

func (p *peer) setUnusable(since time.Time, closedByPeer bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.usable.Store(nil)
	if p.badSince.IsZero() {
		p.badSince = since
	}
	if closedByPeer {
		p.closedAt = time.Now()
	}
}

func (p *peer) setRefused(refused bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refused, p.mismatched, p.dialedAt = refused, false, time.Time{}
}

// setMismatched counts as no refusal, or two late heartbeats would down a
// member that is alive, again after each time that it rejoined.
func (p *peer) setMismatched(cause error) {
	p.mu.Lock()
	warned := p.warned
	p.refused, p.mismatched, p.warned, p.dialedAt = false, true, true, time.Time{}
	p.mu.Unlock()
	if !warned {
		p.Log.Warn("cannot call a worker whose link TLS does not match", "uid", p.hello.UID, "address", p.at.Address, "error", cause, "fix", mismatchAdvice)
	}
}

func (p *peer) isMismatched() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.mismatched
}

func (p *peer) fresh() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.untried && time.Since(p.badSince) < firstDial
}

func (p *peer) failing() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.badSince.IsZero() && time.Since(p.badSince) >= p.PingTimeout
}

func (p *peer) gone(patience time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	// A member that was dialled just before it admitted anyone, and then froze,
	// has one refusal behind it. The dial that hangs since then is the later word.
	hanging := !p.dialedAt.IsZero() && time.Since(p.dialedAt) >= patience/2
	return p.refused && !hanging || !p.closedAt.IsZero() && time.Since(p.closedAt) >= patience
}
