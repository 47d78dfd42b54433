package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"sync"
	"time"

	"github.com/coder/websocket"
)

type socketOptions struct {
	inFlight, idle, members int
	rest                    time.Duration
}

var socketScenarios = map[string]func(*stage, context.Context) error{
	"writes":   (*stage).socketWrites,
	"idle":     (*stage).idleSockets,
	"fanout":   (*stage).fanOut,
	"presence": (*stage).presence,
}

// sockets measures calls, watches and presence over the gateway's WebSocket. It fails if a target is missed.
func sockets(ctx context.Context, args []string) error {
	var o effectsOptions
	flags := flag.NewFlagSet("go run ./bench sockets", flag.ExitOnError)
	list := flags.String("scenario", "writes,idle,fanout,presence", "which scenarios to run, comma-separated")
	flags.IntVar(&o.rounds, "rounds", 5, "how often each side is measured in writes")
	flags.DurationVar(&o.duration, "duration", 3*time.Second, "the length of one measurement in writes and presence, in whole seconds")
	flags.IntVar(&o.sockets.inFlight, "in-flight", 16, "how many calls each socket may have unanswered in writes")
	flags.IntVar(&o.sockets.idle, "sockets", 20_000, "how many sockets are open in idle")
	flags.DurationVar(&o.sockets.rest, "rest", 45*time.Second, "how long they stay idle; the gateway pings every 15s, and renews a watch's call every 30s")
	flags.IntVar(&o.viewers, "watchers", 5000, "how many sockets watch one entity in fanout")
	flags.IntVar(&o.sockets.members, "members", 50, "how many sockets are present at one entity in presence")
	switch err := o.parse(flags, args); {
	case err != nil:
		return err
	case min(o.rounds, o.viewers, o.sockets.inFlight, o.sockets.idle, o.sockets.members) < 1 || o.sockets.inFlight > 1024 || o.sockets.rest < 0:
		return errors.New("-rounds, -sockets, -watchers and -members must be at least 1, -in-flight from 1 to 1024, and -rest 0s or more")
	}
	return playAll(ctx, socketScenarios, *list, o)
}

// A socket's reads and writes take no context, which would cost each of them. It closes when that of its dial ends.
type socket struct {
	conn  *websocket.Conn
	frame bytes.Buffer
}

func dialSocket(ctx context.Context, gatewayURL string) (*socket, error) {
	//nolint:bodyclose // the connection has taken it over
	conn, _, err := websocket.Dial(ctx, gatewayURL+"/v1/socket", &websocket.DialOptions{Subprotocols: []string{"shardkeel.v1"}})
	if err != nil {
		return nil, fmt.Errorf("open a socket: %w", err)
	}
	conn.SetReadLimit(4 << 20)
	context.AfterFunc(ctx, func() { _ = conn.CloseNow() })
	return &socket{conn: conn}, nil
}

func (s *socket) write(frame []byte) error {
	return s.conn.Write(context.Background(), websocket.MessageText, frame)
}

// read returns the next frame, which is valid until the next read.
func (s *socket) read() ([]byte, error) {
	_, r, err := s.conn.Reader(context.Background())
	if err != nil {
		return nil, err
	}
	s.frame.Reset()
	_, err = s.frame.ReadFrom(r)
	return s.frame.Bytes(), err
}

// A crowd is sockets that each have a reader, and so answer pings. The first failure ends them all.
type crowd struct {
	ctx     context.Context
	fail    context.CancelCauseFunc
	readers sync.WaitGroup
}

func newCrowd(ctx context.Context) *crowd {
	c := new(crowd)
	c.ctx, c.fail = context.WithCancelCause(ctx)
	return c
}

func (c *crowd) close() {
	c.fail(nil)
	c.readers.Wait()
}

// join opens a socket, sends watch and waits for the first frame. It gives that and every later one to see.
func (c *crowd) join(gatewayURL string, watch []byte, see func(frame []byte) error) (*socket, error) {
	defer time.AfterFunc(patience, func() { c.fail(fmt.Errorf("no answer to %s", watch)) }).Stop()
	s, err := dialSocket(c.ctx, gatewayURL)
	if err != nil {
		return nil, err
	}
	next := func() error {
		frame, err := s.read()
		if err != nil {
			return err
		}
		return see(frame)
	}
	if err = s.write(watch); err == nil {
		err = next()
	}
	if err != nil {
		c.fail(err)
		return nil, context.Cause(c.ctx)
	}
	c.readers.Go(func() {
		var err error
		for err == nil {
			err = next()
		}
		c.fail(err)
	})
	return s, nil
}
