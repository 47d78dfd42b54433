package sim

import (
	"context"
	"errors"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/link"
	"github.com/shardkeel/shardkeel/internal/wire/link/linkpb"
)

var errReset = errors.New("the connection was refused or reset")

// network is the network as one process sees it. Every fault acts at the end that dialled.
type network struct {
	link.Network
	from *process
}

func (p *process) network() link.Network { return network{p.world.net.At(p.name), p} }

func (n network) Dial(ctx context.Context, to link.Endpoint, hello link.Hello) (link.CallerStream, error) {
	w := n.from.world
	s := &stream{from: n.from}
	s.ctx, s.cut = context.WithCancel(ctx)
	var all context.Context
	w.locked(func() { s.to, all = w.processes[to.Address], w.streams })
	s.unwatch = []func() bool{context.AfterFunc(all, s.cut), s.cutWith(s.from), s.cutWith(s.to)}
	err := s.travel()
	if err == nil {
		s.CallerStream, err = n.Network.Dial(s.ctx, to, hello)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

type stream struct {
	link.CallerStream
	from, to *process
	ctx      context.Context
	cut      context.CancelFunc
	unwatch  []func() bool
}

// cutWith resets the stream when a process ends, unless that is in silence.
func (s *stream) cutWith(p *process) func() bool {
	return context.AfterFunc(p.alive, func() {
		p.world.locked(func() {
			if !p.silent {
				s.cut()
			}
		})
	})
}

// travel takes as long as one frame does. As with TCP, what a partition has held up arrives when it heals.
func (s *stream) travel() error {
	w := s.from.world
	open := func() bool {
		return !s.from.dead() && !s.to.dead() && s.from.paused+s.to.paused+w.parted[[2]*process{s.from, s.to}] == 0
	}
	if !w.pass(s.ctx, open) || !sleep(s.ctx, w.roll(100*time.Microsecond, 2*time.Millisecond)) {
		return errReset
	}
	return nil
}

func (s *stream) Send(frame *linkpb.Calls) error {
	if err := s.travel(); err != nil {
		return err
	}
	return s.CallerStream.Send(frame)
}

func (s *stream) Recv() (*linkpb.Replies, error) {
	frame, err := s.CallerStream.Recv()
	if lost := s.travel(); lost != nil {
		return nil, lost
	}
	return frame, err
}

func (s *stream) Close() {
	s.cut()
	for _, stop := range s.unwatch {
		stop()
	}
}
