package link

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// PoolOptions are the parts and settings that a Pool works with.
type PoolOptions struct {
	Network                Network
	PingEvery, PingTimeout time.Duration
	Log                    *slog.Logger
}

// Pool keeps a link to each of a set of members.
type Pool struct {
	options PoolOptions
	running sync.WaitGroup

	mu        sync.RWMutex
	peers     map[string]pooled
	connected chan struct{}
	closed    bool
}

type pooled struct {
	*peer
	stop context.CancelFunc
}

// NewPool returns an empty Pool.
func NewPool(o PoolOptions) *Pool {
	return &Pool{options: o, peers: map[string]pooled{}, connected: make(chan struct{})}
}

// Endpoint is where and how a member is dialled.
type Endpoint struct {
	Address string
	Mode    Mode
}

// Keep makes the pool hold links to exactly these members, given by UID. Calls
// on a link that it drops end at once.
func (p *Pool) Keep(secret string, members map[string]Endpoint) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for uid, old := range p.peers {
		// A join that Redis lost is made again under the same UID, and perhaps another secret.
		if _, keep := members[uid]; !keep || old.hello.secret != secret {
			old.stop()
			delete(p.peers, uid)
		}
	}
	for uid, at := range members {
		if _, have := p.peers[uid]; have || p.closed {
			continue
		}
		ctx, stop := context.WithCancel(context.Background())
		added := &peer{PoolOptions: &p.options, at: at, hello: newHello(secret, uid), onUsable: p.announce, badSince: time.Now(), untried: true}
		p.peers[uid] = pooled{added, stop}
		p.running.Go(func() { added.run(ctx) })
	}
}

// Close drops every link and waits for their ends. A later Keep adds none.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.Keep("", nil)
	p.running.Wait()
}

// Connected returns a channel that is closed when next a link becomes usable.
func (p *Pool) Connected() <-chan struct{} {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.connected
}

func (p *Pool) announce() {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.connected)
	p.connected = make(chan struct{})
}

func (p *Pool) peer(uid string) *peer {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.peers[uid].peer
}

// Call sends env to a member and waits for the reply, until ctx ends or a time
// that is not zero has come. The error is ErrNotSent or ErrLost. Nothing is sent to
// a member that has missed its last ping, so that the call can still go to its successor.
func (p *Pool) Call(ctx context.Context, uid string, env *call.Envelope, until time.Time) (call.Reply, error) {
	if peer := p.peer(uid); peer != nil {
		if c := peer.usable.Load(); c != nil {
			return c.call(ctx, env, until)
		}
	}
	return call.Reply{}, ErrNotSent
}

// Usable reports whether calls can be sent to the member now.
func (p *Pool) Usable(uid string) bool {
	peer := p.peer(uid)
	return peer != nil && peer.usable.Load() != nil
}

// AwaitFirst waits for the first dial of a member that has only just been seen,
// so that it is not taken for one that cannot be reached.
func (p *Pool) AwaitFirst(ctx context.Context, uid string) {
	if p.Usable(uid) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, firstDial)
	defer cancel()
	for {
		connected := p.Connected()
		if peer := p.peer(uid); peer != nil && !peer.fresh() {
			return
		}
		select {
		case <-connected:
		case <-ctx.Done():
			return
		}
	}
}

// Failing lists, in order, the members that have not answered for a ping timeout.
// A process whose TLS fits no member is itself at fault, and lists none.
func (p *Pool) Failing() []string {
	p.mu.RLock()
	defer p.mu.RUnlock()
	var uids []string
	fits := false
	for uid, peer := range p.peers {
		fits = fits || !peer.isMismatched()
		if peer.failing() {
			uids = append(uids, uid)
		}
	}
	if !fits {
		return nil
	}
	slices.Sort(uids)
	return uids
}

// Gone reports whether the member's process looks dead, as opposed to slow: a
// dial was refused or met another UID, or the member closed the standing stream
// and has answered no dial for patience. (A dead container's address refuses
// nothing.)
func (p *Pool) Gone(uid string, patience time.Duration) bool {
	peer := p.peer(uid)
	return peer != nil && peer.gone(patience)
}
