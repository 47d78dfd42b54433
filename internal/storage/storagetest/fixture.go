package storagetest

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// Fixture has the steps that the suite's cases share with a driver's own tests.
// Its shards have the prefix "p". A step that goes wrong ends the test.
type Fixture struct {
	T *testing.T
	S storage.Store

	cluster Cluster
}

// OK requires that there is no error.
func (f Fixture) OK(err error) {
	f.T.Helper()
	if err != nil {
		f.T.Fatal(err)
	}
}

// Equal requires that two values are deeply equal.
func (f Fixture) Equal(what string, got, want any) {
	f.T.Helper()
	if !reflect.DeepEqual(got, want) {
		f.T.Fatalf("%s:\n got %.2000s\nwant %.2000s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

// Eventually waits for a condition.
func (f Fixture) Eventually(what string, holds func() bool) {
	f.T.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.T.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Put stores a state under the version "v.1".
func Put(id, state string) record.Write {
	return record.Write{ID: id, Entity: record.Entity{Version: "v.1", StateVersion: 1, State: []byte(state)}}
}

// Claim tries to acquire a shard.
func (f Fixture) Claim(shard int, epoch uint64) storage.Acquisition {
	return f.S.Acquire(f.T.Context(), "w", []storage.Claim{{Shard: f.S.ShardKey("p", shard), Epoch: epoch}})[0]
}

// Own acquires a shard, and returns a commit that only checks its fence.
func (f Fixture) Own(shard int, epoch uint64) storage.Commit {
	f.T.Helper()
	return f.own(storage.Claim{Shard: f.S.ShardKey("p", shard), Epoch: epoch})
}

func (f Fixture) own(claim storage.Claim) storage.Commit {
	f.T.Helper()
	a := f.S.Acquire(f.T.Context(), "w", []storage.Claim{claim})[0]
	f.Equal("the acquisition", a, storage.Acquisition{Fence: a.Fence, Epoch: claim.Epoch, Blank: a.Blank})
	return storage.Commit{Shard: claim.Shard, Fence: a.Fence}
}

// Send sends a batch of one commit.
func (f Fixture) Send(c storage.Commit) storage.Result {
	return f.S.Commit(f.T.Context(), []storage.Commit{c})[0]
}

// Pass commits writes under c's fence, advances that, and returns what it sent.
func (f Fixture) Pass(c *storage.Commit, writes ...record.Write) storage.Commit {
	f.T.Helper()
	return f.advance(c, storage.Commit{Writes: writes})
}

// apply is Pass for operations.
func (f Fixture) apply(c *storage.Commit, ops ...record.Op) storage.Commit {
	f.T.Helper()
	return f.advance(c, storage.Commit{Ops: ops})
}

func (f Fixture) advance(c *storage.Commit, changes storage.Commit) storage.Commit {
	f.T.Helper()
	changes.Shard, changes.Fence = c.Shard, c.Fence
	f.Equal("the commit", f.Send(changes), storage.Result{})
	c.Fence = changes.After()
	return changes
}

// States sends a commit with loads, and returns their states. That of an absent entity is empty.
func (f Fixture) States(c storage.Commit, ids ...string) (states []string) {
	f.T.Helper()
	c.Loads = ids
	r := f.Send(c)
	f.Equal("the load", r, storage.Result{Loaded: r.Loaded})
	for _, l := range r.Loaded {
		f.Equal("a loaded entity", l, storage.Loaded{Entity: l.Entity})
		states = append(states, string(l.State))
	}
	return states
}

func (f Fixture) peek(look storage.Look) storage.Reads {
	f.T.Helper()
	found, err := f.S.Peek(f.T.Context(), []storage.Look{look})
	f.OK(err)
	return found[0]
}

// LocalStep takes a step of the entity "x" of shard 0.
func (f Fixture) LocalStep(generation uint64, op storage.LocalOp) storage.LocalResult {
	op.Shard, op.ID = f.S.ShardKey("p", 0), "x"
	return f.S.Local(f.T.Context(), generation, []storage.LocalOp{op})[0]
}

// Swap is a local write from one version to another. An empty one is an absent entity.
func Swap(base, version string) storage.LocalOp {
	w := &record.Write{ID: "x"}
	if version != "" {
		w.Entity = record.Entity{Version: version, StateVersion: 1, State: []byte("1")}
	}
	return storage.LocalOp{Base: base, Write: w}
}

// View takes a snapshot.
func (f Fixture) View() *record.View {
	f.T.Helper()
	v, err := f.S.Snapshot(f.T.Context())
	f.OK(err)
	return v
}

// Try reports whether a change applies.
func (f Fixture) Try(c *record.ViewChange) bool {
	f.T.Helper()
	applied, seq, err := f.S.Apply(f.T.Context(), c)
	f.OK(err)
	f.Equal("the count", seq, f.View().Seq)
	return applied
}

// Change applies what edit makes of the present view, and returns that change.
func (f Fixture) Change(edit func(*record.View, *record.ViewChange)) *record.ViewChange {
	f.T.Helper()
	c := new(record.ViewChange)
	edit(f.View(), c)
	f.Equal("applied", f.Try(c), true)
	return c
}

// Join adds a member.
func (f Fixture) Join(uid string) {
	f.T.Helper()
	f.Change(func(v *record.View, c *record.ViewChange) {
		c.Join(v, uid, record.Profile{Name: `é<"/>`, Types: []record.Type{{Name: "t", Prefix: "p"}}})
	})
}

// Followed returns the view after v, which must be the same as a snapshot.
func (f Fixture) Followed(v *record.View) *record.View {
	f.T.Helper()
	next, err := f.S.Follow(f.T.Context(), v)
	f.OK(err)
	f.Equal("the followed view", next, f.View())
	return next
}
