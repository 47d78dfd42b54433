package redis

import (
	"context"
	"errors"
	"net"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// lateCommand is how long a command waits before its master is in doubt.
	lateCommand = 200 * time.Millisecond
	// shunFor is how long a deposed master is not dialled. go-redis can take
	// 200 ms to learn the new slots, and a frozen node still accepts connections.
	shunFor = time.Second
)

var errDeposed = errors.New("the Redis node is no longer a master")

// term is the time for which a node of a Redis Cluster is a master. Its end
// closes the node's connections, so that no command waits out its timeout there.
type term struct {
	ctx   context.Context
	end   context.CancelFunc
	ended time.Time
}

func (m *masters) termOf(addr string) context.Context {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.terms[addr]
	if t == nil || t.ctx.Err() != nil && time.Since(t.ended) > shunFor {
		t = new(term)
		t.ctx, t.end = context.WithCancel(context.Background())
		m.terms[addr] = t
	}
	return t.ctx
}

// depose ends the terms of the masters that next lacks. The caller holds mu.
func (m *masters) depose(before, next *slotMap) {
	for addr, t := range m.terms {
		switch {
		case before.masters[addr] && !next.masters[addr]:
			t.ended = time.Now()
			t.end()
		case t.ctx.Err() != nil && (next.masters[addr] || time.Since(t.ended) > shunFor):
			delete(m.terms, addr)
		}
	}
}

// nodeHook ties a node's connections to its term, and asks for a survey
// whenever a command suggests that the slots have changed.
type nodeHook struct{ *masters }

func (h nodeHook) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		term := h.termOf(addr)
		if term.Err() != nil {
			return nil, errDeposed
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(term, cancel)()
		conn, err := next(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		tied := &termConn{conn, context.AfterFunc(term, func() { _ = conn.Close() })}
		if raw, ok := conn.(syscall.Conn); ok {
			return &rawTermConn{tied, raw}, nil
		}
		return tied, nil
	}
}

func (h nodeHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		late := lateCommand
		if cmd.Name() == "xread" {
			late += followBlock
		}
		return h.watch(late, func() error { return next(ctx, cmd) })
	}
}

func (h nodeHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		err := h.watch(lateCommand, func() error { return next(ctx, cmds) })
		for _, cmd := range cmds {
			h.notice(cmd.Err())
		}
		return err
	}
}

// watch keeps the surveys coming for as long as a command is late.
func (h nodeHook) watch(late time.Duration, command func() error) error {
	done := make(chan struct{})
	defer close(done)
	defer time.AfterFunc(late, func() {
		for {
			h.doubt()
			select {
			case <-done:
				return
			case <-time.After(surveyBusy):
			}
		}
	}).Stop()
	err := command()
	h.notice(err)
	return err
}

func (h nodeHook) notice(err error) {
	if err != nil && !errors.Is(err, redis.Nil) {
		h.doubt()
	}
}

type termConn struct {
	net.Conn
	untie func() bool
}

func (c *termConn) Close() error {
	c.untie()
	return c.Conn.Close()
}

// rawTermConn still lets the pool see that an idle connection has been closed.
type rawTermConn struct {
	*termConn
	syscall.Conn
}
