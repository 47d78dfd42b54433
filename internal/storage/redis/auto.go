package redis

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// Each master is looked at every lookEvery, beside the commits. A verdict older
	// than verdictLife is not used, so a worker that was frozen or cut off looks first.
	// On a Redis so late that the looks cannot keep up, it lasts until the next is due.
	lookEvery   = 250 * time.Millisecond
	verdictLife = 2 * time.Second
	// A master that hides INFO is asked for it again after hiddenFor, since Redis logs each denial.
	hiddenFor = 10 * time.Second
)

var errOtherMaster = errors.New("the Redis master changed while it ran the script, and no replica was waited for")

// lookout knows, for each master, whether to wait for a replica there.
type lookout struct {
	store   *Store
	log     *slog.Logger
	stop    context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	posts map[string]*post // by the address in the client's options
}

// post is what is known of the server behind one address.
type post struct {
	// dials counts connections. Any new one may lead to another server.
	dials   atomic.Uint64
	verdict atomic.Pointer[verdict]
	polling atomic.Bool
	pace    pace
	// refused says that the server's refusal of WAIT has been logged.
	refused atomic.Bool
}

// verdict is the outcome of one look. It is never changed.
type verdict struct {
	Master
	// at and dials are from before the look, and factsAt from before its facts were read.
	at, factsAt time.Time
	dials       uint64
	// took is how long the look took, and grace what that adds to the verdict's life.
	took, grace time.Duration
}

func (v *verdict) sameServer(m *Master) bool {
	return v.Facts["run_id"] == m.Facts["run_id"] && (v.epoch == nil || m.epoch == nil || *v.epoch == *m.epoch)
}

// FollowReplicas is RequireReplica for each master whose Protection asks for it, as
// that changes. Call it in place of RequireReplica. It watches until Close.
func (s *Store) FollowReplicas(log *slog.Logger) {
	ctx, stop := context.WithCancel(context.Background())
	l := &lookout{store: s, log: log, stop: stop, posts: map[string]*post{}}
	via(s).confirmer = &confirmer{log: log, lookout: l}
	if cluster, ok := via(s).data.(*redis.ClusterClient); ok {
		cluster.OnNewNode(func(node *redis.Client) { node.AddHook(dialCounter{lookout: l, addr: node.Options().Addr}) })
	} else {
		server := via(s).data.(*redis.Client)
		server.AddHook(dialCounter{lookout: l, addr: server.Options().Addr})
	}
	l.running.Go(func() { l.run(ctx) })
}

func (l *lookout) close() {
	l.stop()
	l.running.Wait()
}

func (l *lookout) post(addr string) *post {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.posts[addr] == nil {
		l.posts[addr] = &post{pace: pace{beside: &via(l.store).paces.stream}}
	}
	return l.posts[addr]
}

func (l *lookout) run(ctx context.Context) {
	tick := time.NewTicker(lookEvery)
	defer tick.Stop()
	for {
		for _, server := range l.servers(ctx) {
			// A silent master must not delay the looks at the others.
			if p := l.post(server.Options().Addr); p.polling.CompareAndSwap(false, true) {
				l.running.Go(func() {
					defer p.polling.Store(false)
					// After a failure the verdict lapses, and the next script reports the cause.
					_, _ = paced(ctx, &p.pace, limit{usual: verdictLife}, func(ctx context.Context) (*verdict, error) {
						return l.look(ctx, server, p, true)
					})
				})
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
	}
}

// servers returns the masters, and forgets the addresses that are none any more.
func (l *lookout) servers(ctx context.Context) (servers []*redis.Client) {
	cluster, ok := via(l.store).data.(*redis.ClusterClient)
	if !ok {
		return []*redis.Client{via(l.store).data.(*redis.Client)}
	}
	masters := via(l.store).masters.slots.Load().masters
	for addr := range masters {
		if _, keys := l.store.markPlaces(addr); len(keys) > 0 {
			if server, err := cluster.MasterForKey(ctx, keys[0]); err == nil {
				servers = append(servers, server)
			}
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.posts, func(addr string, _ *post) bool { return !masters[addr] })
	return servers
}

// before returns the verdict under which to run a script. While the looks keep up, it asks Redis nothing.
func (l *lookout) before(ctx context.Context, server *redis.Client) (*post, *verdict, error) {
	p := l.post(server.Options().Addr)
	if v := p.verdict.Load(); v != nil && v.dials == p.dials.Load() && time.Since(v.at) < verdictLife+v.grace {
		return p, v, nil
	}
	v, err := l.look(ctx, server, p, false)
	return p, v, err
}

// after returns why scripts that ran under v, with no WAIT, must not be
// acknowledged: they may have taken a new connection to a server that v is not about.
func (l *lookout) after(ctx context.Context, server *redis.Client, p *post, v *verdict) error {
	if p.dials.Load() == v.dials {
		return nil
	}
	now, err := l.look(ctx, server, p, false)
	if err == nil && (!now.Protection.alone() || !v.sameServer(&now.Master)) {
		return errOtherMaster
	}
	return err
}

// look judges a master, and brings its mark up to date. A probe can take as long
// as a WAIT, so one that a script waits for is made only of a server that is new.
func (l *lookout) look(ctx context.Context, server *redis.Client, p *post, polling bool) (*verdict, error) {
	last, now := p.verdict.Load(), time.Now()
	v := &verdict{at: now, factsAt: now, dials: p.dials.Load()}
	if last != nil && last.Facts["role"] == "" && last.dials == v.dials && now.Sub(last.factsAt) < hiddenFor {
		v.Master, v.factsAt = last.Master, last.factsAt
		v.Err = readMarks(ctx, l.store, server, &v.Master)
	} else {
		v.Master = inspect(ctx, l.store, server, false)
	}
	m := &v.Master
	if m.Err != nil {
		return nil, m.Err
	}

	var confirmed bool
	var err error
	marked := m.Protection == Replicated && m.marks.newest.State == markReplicated
	if !marked && (polling || last == nil || !last.sameServer(m)) {
		confirmed, err = probe(ctx, server, m)
		if err != nil && !hidden(err) {
			return nil, err
		}
		if err != nil && !p.refused.Swap(true) {
			l.log.Warn("Redis refuses WAIT, so no replica can confirm a write and a failover can lose some; allow the Redis user WAIT", "server", m.Address, "error", err)
		}
	}
	switch {
	// A mark with an outdated epoch would pass for a promotion after a restart.
	case confirmed, marked && m.failedOverSince(m.marks.newest):
		err = setMark(ctx, server, m, markReplicated)
	case m.Protection == Promoted && m.marks.newest.State != markPromoted:
		// The proof of a promotion ends with the process, and the lifted mark must not come back.
		err = setMark(ctx, server, m, markPromoted)
	case m.Protection != Unproven:
		err = spread(ctx, server, &m.marks)
	default:
		err = nil
	}
	if err != nil {
		return nil, err
	}
	// One slow look may be a pause of this process. Two in a row are a late Redis.
	v.took = time.Since(now)
	if last != nil && 2*min(v.took, last.took)+2*lookEvery > verdictLife {
		v.grace = 2 * min(v.took, last.took)
	}
	l.publish(p, v)
	return v, nil
}

// publish keeps the verdict of the look that began last, and logs a change.
func (l *lookout) publish(p *post, v *verdict) {
	last := p.verdict.Load()
	if last != nil && last.at.After(v.at) || !p.verdict.CompareAndSwap(last, v) {
		return
	}
	switch {
	case last != nil && last.Protection == v.Protection && last.Address == v.Address:
	case v.Protection == Replicated:
		l.log.Info("the Redis master has had a replica, so every write waits for one", "server", v.Address)
	case v.Protection == Promoted:
		l.log.Warn("the Redis master was promoted, and goes on alone until a replica confirms a write", "server", v.Address)
	case v.Protection.alone() && last != nil:
		l.log.Warn("the Redis master has no replica, and goes on alone", "server", v.Address)
	}
}

// dialCounter counts the connections that a client makes.
type dialCounter struct {
	alwaysDial // for the hooks that do nothing
	lookout    *lookout
	addr       string
}

func (d dialCounter) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := next(ctx, network, addr)
		d.lookout.post(d.addr).dials.Add(1)
		return conn, err
	}
}
