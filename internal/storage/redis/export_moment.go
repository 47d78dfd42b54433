package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

const (
	// holdLife is the longest that commits wait for an export, even a dead one.
	// Each shard adds holdLifePerShard, up to mostHoldLife.
	holdLife         = 2 * time.Second
	holdLifePerShard = 100 * time.Microsecond
	mostHoldLife     = 5 * time.Second
	// holdAttempts bounds the new starts that are due to types which come and go.
	holdAttempts = 5

	// An export waits this long for another, which is enough for a dead one to lapse.
	turnPatience = 3 * markLife
	turnPoll     = 100 * time.Millisecond

	// savedShares says how much of the limit on saved values one shard may use.
	// Redis enforces that, and the export the sum, which no script can know.
	savedShares = 4
)

// Moment is a cluster's data as it was at one moment, while workers go on changing it.
//
// Every shard is held, which makes its commits wait. Then nothing changes, and the
// catalog is read: that is the moment. Next every shard is marked as copying, and
// its commits go on but save what they replace. export_shared.lua has the commits' part.
type Moment struct {
	// View and Catalog are as Portable returns them.
	View    *record.View
	Catalog map[string]string
	// Held is the longest that a commit can have been made to wait.
	Held time.Duration

	marker
	limit int64
	// servers has where each shard was when it was held.
	servers map[record.ShardKey]string
	shards  []record.ShardKey
	// read counts the shards that have been read and have lost their marks, from the first.
	read atomic.Int64
	// renewing is held while copying marks are renewed, and to count a shard as read.
	renewing sync.Mutex
	copying  atomic.Bool
}

// AtOneMoment lets use read the cluster at one moment, and then removes the marks.
// Redis keeps about savedLimit bytes for it at most. One export runs at a time.
func (s *Store) AtOneMoment(ctx context.Context, savedLimit int64, use func(context.Context, *Moment) error) error {
	m := &Moment{marker: marker{s, record.NewID()}, limit: savedLimit}
	if err := m.awaitTurn(ctx); err != nil {
		return err
	}
	kept, stop := m.keep(ctx, m.renew)
	err := m.capture(kept)
	if err == nil {
		err = use(kept, m)
	}
	if err != nil {
		err = cmp.Or(context.Cause(kept), err)
	}
	stop()

	// What cannot be removed now keeps its lease, by which workers find it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), markLife)
	defer cancel()
	if m.unmark(ctx, m.shards[m.read.Load():], ownMarks) == nil {
		_, _ = m.lease(ctx, "release")
	}
	return err
}

func (m *Moment) awaitTurn(ctx context.Context) error {
	for began := time.Now(); time.Since(began) < turnPatience; {
		if taken, err := m.lease(ctx, "take"); taken || err != nil {
			return err
		} else if !pause.For(ctx, turnPoll) {
			return ctx.Err()
		}
	}
	return errors.New("another export of this cluster is running; run this one when that has ended")
}

func (m *Moment) capture(ctx context.Context) error {
	for range holdAttempts {
		before, err := m.s.Snapshot(ctx)
		if err != nil {
			return err
		}
		// This clears up after a dead export. It also opens the connections and loads
		// the script, for which commits would otherwise wait.
		m.shards = m.s.shardsOf(before)
		if err := m.unmark(ctx, m.shards, anyMarks); err != nil {
			return err
		}
		began := time.Now()
		if err := m.hold(ctx); err != nil {
			return err
		}
		m.View, m.Catalog, err = m.s.Portable(ctx)
		if err != nil {
			return err
		}
		if maps.EqualFunc(before.Spaces, m.View.Spaces, sameShards) {
			_, err := m.mark(ctx, m.shards, "copy")
			m.Held = time.Since(began)
			m.copying.Store(err == nil)
			return err
		}
		// A type has appeared whose shards are not held, or one has gone.
		if err := m.unmark(ctx, m.shards, ownMarks); err != nil {
			return err
		}
	}
	return errors.New("types kept coming and going as the export began; run it again")
}

func sameShards(a, b *record.Space) bool {
	return len(a.Shards) == len(b.Shards) && a.Generation == b.Generation
}

func (m *Moment) hold(ctx context.Context) error {
	life := min(holdLife+time.Duration(len(m.shards))*holdLifePerShard, mostHoldLife)
	states, err := m.each(ctx, m.shards, "hold", life.Milliseconds(), m.limit/savedShares)
	m.servers = make(map[record.ShardKey]string, len(states))
	for i, state := range states {
		if state.fault != nil {
			return fmt.Errorf("hold %s: %w", m.shards[i], state.fault)
		}
		m.servers[m.shards[i]] = state.server
	}
	return err
}

// mark sets or renews copying marks, and returns the bytes saved under them.
func (m *Moment) mark(ctx context.Context, shards []record.ShardKey, step string) (saved int64, err error) {
	states, err := m.each(ctx, shards, step, markLife.Milliseconds())
	for i, state := range states {
		if err := m.judge(shards[i], state); err != nil {
			return 0, fmt.Errorf("copy %s: %w", shards[i], err)
		}
		saved += state.saved
	}
	return saved, err
}

// judge refuses another server even if that has the mark, since a scan's cursor means nothing there.
func (m *Moment) judge(shard record.ShardKey, state markState) error {
	if state.server != m.servers[shard] {
		return errServer
	}
	return state.fault
}

func (m *Moment) renew(ctx context.Context) error {
	if !m.copying.Load() {
		return nil
	}
	m.renewing.Lock()
	defer m.renewing.Unlock()
	saved, err := m.mark(ctx, m.shards[m.read.Load():], "renew")
	if saved > m.limit {
		return ErrOverflow
	}
	return err
}
