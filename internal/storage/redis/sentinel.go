package redis

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// Each Sentinel is asked for the master every sentinelPoll, and for its peers every discoverEvery.
	sentinelPoll    = 200 * time.Millisecond
	discoverEvery   = 10 * time.Second
	sentinelTimeout = time.Second
	// epochMemory is how long an epoch that no Sentinel repeats still outranks
	// lower ones. Sentinels that are set up afresh count from zero again.
	epochMemory = 10 * time.Second
	// A Sentinel that the URL does not name is given up after forgetAfter of
	// silence, and none is taken on beyond maxSentinels.
	forgetAfter  = time.Minute
	maxSentinels = 16
)

// sentinelClient makes clients of whichever server the Sentinels name as master. It embeds
// none, since the wrappers of their methods would add a megabyte to every program.
//
// It asks all of them, and believes the latest epoch. go-redis's own failover
// client listens to one, and stays with it even if it freezes with the master.
type sentinelClient struct {
	name      string
	sentinels redis.Options // to inherit from, like masters
	masters   redis.Options
	dial      dialer

	life    context.Context
	stop    context.CancelFunc
	pollers sync.WaitGroup
	known   chan struct{} // closed once there is a master

	mu      sync.Mutex
	polled  map[string]bool
	failure error // the latest of any Sentinel
	master  string
	epoch   uint64
	heardAt time.Time
	// replicas is how many the last Sentinel to answer knows, alive or not.
	replicas int
	// term ends when master is deposed, and with it every connection to that server.
	term    context.Context
	endTerm context.CancelFunc
}

func followSentinels(t *target, logins *loginSource) *sentinelClient {
	dial := t.options.Dialer
	if dial == nil {
		dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	}
	c := &sentinelClient{
		name: t.masterName, dial: dial, known: make(chan struct{}), polled: map[string]bool{}, failure: errors.New("none has answered"),
		sentinels: redis.Options{CredentialsProvider: logins.sentinel, Dialer: dial},
	}
	c.life, c.stop = context.WithCancel(context.Background())
	inherit(&c.masters, t.options)
	c.masters.Dialer = c.dialMaster
	for _, addr := range t.addrs {
		c.watch(addr, true)
	}
	return c
}

// client returns a client of the master with connections of its own. It works until c is closed.
func (c *sentinelClient) client() *redis.Client {
	// The address is only a label: dialMaster has the real one.
	return newDirectClient("master", &c.masters)
}

func (c *sentinelClient) close() {
	c.stop()
	c.pollers.Wait()
}

// watch starts to poll a Sentinel, unless that is under way.
func (c *sentinelClient) watch(addr string, inURL bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.polled[addr] || !inURL && len(c.polled) >= maxSentinels {
		return
	}
	c.polled[addr] = true
	c.pollers.Go(func() {
		c.poll(addr, inURL)
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.polled, addr)
	})
}

func (c *sentinelClient) poll(addr string, inURL bool) {
	sentinel := newDirectClient(addr, &c.sentinels)
	// Only closing interrupts a read.
	ctx, cancel := context.WithCancel(c.life)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = sentinel.Close() })

	tick := time.NewTicker(sentinelPoll)
	defer tick.Stop()
	var discoveredAt time.Time
	var p pace
	for answeredAt := time.Now(); inURL || time.Since(answeredAt) < forgetAfter; {
		if err := c.askForMaster(ctx, sentinel, &p); err != nil {
			c.mu.Lock()
			c.failure = fmt.Errorf("%s: %w", addr, err)
			c.mu.Unlock()
		} else {
			answeredAt = time.Now()
			if answeredAt.Sub(discoveredAt) >= discoverEvery {
				discoveredAt = answeredAt
				c.discover(ctx, sentinel, &p)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
	}
}

func (c *sentinelClient) askForMaster(ctx context.Context, sentinel *redis.Client, p *pace) error {
	// The first answer has the epoch, but its address lags during a failover.
	// In this order an old address is never paired with a new epoch.
	state := redis.NewMapStringStringCmd(ctx, "sentinel", "master", c.name)
	addr := redis.NewStringSliceCmd(ctx, "sentinel", "get-master-addr-by-name", c.name)
	_, err := paced(ctx, p, limit{usual: sentinelTimeout}, func(ctx context.Context) ([]redis.Cmder, error) {
		return sentinel.Pipelined(ctx, func(both redis.Pipeliner) error { return both.BatchProcess(ctx, state, addr) })
	})
	if err != nil {
		return err
	}
	epoch, err := strconv.ParseUint(state.Val()["config-epoch"], 10, 64)
	if err != nil || len(addr.Val()) != 2 {
		return errors.New("its answer is not a Sentinel's")
	}
	c.mu.Lock()
	c.replicas, _ = strconv.Atoi(state.Val()["num-slaves"]) // absent is none
	c.mu.Unlock()
	c.hear(net.JoinHostPort(addr.Val()[0], addr.Val()[1]), epoch)
	return nil
}

func (c *sentinelClient) discover(ctx context.Context, sentinel *redis.Client, p *pace) {
	ctx, cancel := context.WithTimeout(ctx, p.patience(sentinelTimeout))
	defer cancel()
	peers := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "sentinels", c.name)
	_ = sentinel.Process(ctx, peers) // after a failure there are none until the next time
	for _, peer := range peers.Val() {
		c.watch(net.JoinHostPort(peer["ip"], peer["port"]), false)
	}
}

// hear takes one Sentinel's word on the master, unless another's is newer.
func (c *sentinelClient) hear(master string, epoch uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if epoch < c.epoch && time.Since(c.heardAt) < epochMemory {
		return
	}
	c.epoch, c.heardAt = epoch, time.Now()
	if master == c.master {
		return
	}
	if c.master == "" {
		close(c.known)
	} else {
		c.endTerm()
	}
	c.master = master
	c.term, c.endTerm = context.WithCancel(c.life)
}

// named returns the master, its epoch and its count of replicas. At first it gives the Sentinels a moment to name one.
func (c *sentinelClient) named(ctx context.Context) (master string, epoch uint64, replicas int) {
	select {
	case <-c.known:
	case <-c.life.Done():
	case <-ctx.Done():
	case <-time.After(dialTimeout / 4):
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.master, c.epoch, c.replicas
}

// dialMaster returns a connection that is closed when its server is deposed,
// so that no command sits out its deadline on a frozen master.
func (c *sentinelClient) dialMaster(ctx context.Context, network, _ string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	select {
	case <-c.known:
	case <-c.life.Done():
	case <-ctx.Done():
	case <-time.After(dialTimeout / 2): // in time for the caller to hear the cause
	}
	c.mu.Lock()
	master, term, failure := c.master, c.term, c.failure
	c.mu.Unlock()
	if master == "" {
		return nil, fmt.Errorf("ask the Sentinels for the master %q: %w", c.name, failure)
	}
	defer context.AfterFunc(term, cancel)()
	conn, err := c.dial(ctx, network, master)
	if err != nil {
		return nil, err
	}
	tied := &termConn{conn, context.AfterFunc(term, func() { _ = conn.Close() })}
	if raw, ok := conn.(syscall.Conn); ok {
		return &rawTermConn{tied, raw}, nil
	}
	return tied, nil
}
