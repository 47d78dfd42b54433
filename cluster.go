package shardkeel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/shardkeel/shardkeel/internal/node/client"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

var errStopped = errors.New("shardkeel: the worker has stopped")

// Cluster is a connection through which entities and services are called. It sends each call
// straight to the entity's owner, and reaches methods that are not [Public] too.
// It is safe for concurrent use, and a program needs only one.
type Cluster struct {
	callTimeout time.Duration
	stop        context.CancelFunc // nil for an App's

	started chan struct{}
	client  *client.Client  // set before started closes
	ready   <-chan struct{} // likewise; closes when a worker is up or a client has a view
	ended   chan struct{}
	err     error // set before ended closes
}

func newCluster(callTimeout time.Duration) *Cluster {
	return &Cluster{callTimeout: callTimeout, started: make(chan struct{}), ended: make(chan struct{})}
}

// Connect returns a connection for a program that hosts no entities. The program
// must be able to reach Redis and the workers' links. Connect waits for its first
// view of the cluster, and so for Redis, until ctx ends. After that ctx no longer
// matters, and the connection lasts until Close.
func Connect(ctx context.Context, options ...Option) (*Cluster, error) {
	s := gather(options)
	cfg, err := config.LoadClient(s.env)
	if err != nil {
		return nil, err
	}
	log := s.log(cfg.Common)
	s.env.WarnUnknown(log)
	opened, err := s.openClient(ctx, client.Spec{Settings: cfg, Identity: client.Identity{Service: "shardkeel-client", Version: config.BuildVersion()}, Log: log})
	if err != nil {
		return nil, err
	}

	c := newCluster(cfg.CallTimeout)
	life, stop := context.WithCancel(context.Background())
	c.stop = stop
	c.start(opened, opened.Ready())
	go func() { _ = c.end(opened.Run(life)) }()
	if err := c.await(ctx, c.ready); err != nil {
		_ = c.Close() // Its error is err, or follows from it.
		return nil, fmt.Errorf("connect to cluster %q: %w", cfg.ClusterName, err)
	}
	return c, nil
}

// Close waits for the calls in flight, at most for [Config.CallTimeout], and ends
// a connection made by [Connect]. It may be called again. On an App's connection,
// which ends with [App.Run], it does nothing.
func (c *Cluster) Close() error {
	if c.stop == nil {
		return nil
	}
	c.stop()
	<-c.ended
	return c.err
}

func (c *Cluster) start(through *client.Client, ready <-chan struct{}) {
	c.client, c.ready = through, ready
	close(c.started)
}

// end records that the client's Run has returned err, and passes err on.
func (c *Cluster) end(err error) error {
	c.err = err
	close(c.ended)
	return err
}

// await waits for an event, unless the connection or ctx ends first.
func (c *Cluster) await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
	case <-c.ended:
	case <-ctx.Done():
		return ctx.Err()
	}
	if isClosed(c.ended) {
		return cmp.Or(c.err, errStopped)
	}
	return nil
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func (c *Cluster) call(ctx context.Context, r *call.Request) ([]byte, error) {
	reply := c.reply(ctx, r)
	return reply.Body, replyError(ctx, reply.Err)
}

func (c *Cluster) reply(ctx context.Context, r *call.Request) call.Reply {
	if !r.Singleton && r.Transaction == nil {
		if err := call.CheckID(r.ID); err != nil {
			return call.Reply{Err: err}
		}
	}
	if isClosed(c.started) && isClosed(c.ready) {
		return c.send(ctx, r)
	}
	early := *r
	return c.whenUp(ctx, func(ctx context.Context) call.Reply { return c.client.Call(ctx, new(early)) })
}

// replyError names the context as the cause of a failure that it can have caused.
func replyError(ctx context.Context, err *call.Error) error {
	switch {
	case err == nil:
		return nil
	case err.Status > http.StatusInternalServerError:
		return callError(err, ctx.Err())
	}
	return callError(err, nil)
}

// watching waits until the connection has a view of the cluster.
func (c *Cluster) watching(ctx context.Context) error {
	if err := c.await(ctx, c.started); err != nil {
		return err
	}
	return c.await(ctx, c.client.Ready())
}

var errEnded = call.Errorf(call.CodeUnavailable, "the connection has ended; make a new one")

func (c *Cluster) send(ctx context.Context, r *call.Request) call.Reply {
	if isClosed(c.ended) {
		return call.Reply{Err: errEnded}
	}
	return c.client.Call(ctx, r)
}

// whenUp makes a call on an App that may not be up yet, and whose own types the
// catalog may therefore lack. It waits for the worker only where it must, since
// being up can take as long as a dead worker's lease.
func (c *Cluster) whenUp(ctx context.Context, send func(context.Context) call.Reply) call.Reply {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.callTimeout)
		defer cancel()
	}
	if isClosed(c.ended) && isClosed(c.ready) {
		return call.Reply{Err: errEnded}
	} else if !isClosed(c.started) && c.await(ctx, c.started) != nil || isClosed(c.ended) {
		return call.Reply{Err: call.Errorf(call.CodeUnavailable, "the worker is not running; start it with App.Run, and check its error")}
	}
	wasUp, reply := isClosed(c.ready), send(ctx)
	if code := reply.Code(); wasUp || code != call.CodeUnknownType && code != call.CodeUnknownMethod && code != call.CodeUnknownIndex {
		return reply
	}
	if c.await(ctx, c.ready) != nil {
		return call.Reply{Err: call.Errorf(call.CodeUnavailable, "the worker is not up yet; wait for it with App.WaitUp")}
	}
	return send(ctx)
}
