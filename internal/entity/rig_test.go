package entity

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardkeel/shardkeel/internal/changefeed"
	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	callTimeout = 10 * time.Second
	maxIdle     = time.Minute
	stopTimeout = time.Second
)

type fault int

const (
	healthy  fault = iota
	stalling       // an attempt waits for the fault to change
	failing        // an attempt is lost
	mute           // an attempt is applied, and its answer is lost
)

// fakeStore keeps the rules of the commit script in memory. Its shards share
// one space of ids.
type fakeStore struct {
	mu      sync.Mutex
	fences  map[record.ShardKey]record.Fence
	data    map[string]record.Entity
	damaged string // the id whose loads fail
	loads   int
	fault   fault
	changed chan struct{}
}

func (f *fakeStore) set(to fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	close(f.changed)
	f.fault, f.changed = to, make(chan struct{})
}

// acquire fences out whoever had the shard.
func (f *fakeStore) acquire(shard record.ShardKey) record.Fence {
	f.mu.Lock()
	defer f.mu.Unlock()
	seq := f.fences[shard].Seq + 1
	f.fences[shard] = record.Fence{Token: fmt.Sprint(shard, "-", seq), Seq: seq}
	return f.fences[shard]
}

func (f *fakeStore) get(id string) record.Entity {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.data[id]
}

func (f *fakeStore) put(id string, stateVersion int, state string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.data[id] = record.Entity{Version: "old", StateVersion: stateVersion, State: []byte(state)}
}

func (f *fakeStore) Commit(ctx context.Context, batch []storage.Commit) []storage.Result {
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.fault == stalling && ctx.Err() == nil {
		changed := f.changed
		f.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		f.mu.Lock()
	}
	results := make([]storage.Result, len(batch))
	for i, c := range batch {
		if f.fault == healthy || f.fault == mute {
			results[i] = f.apply(c)
		}
		if f.fault != healthy {
			results[i] = storage.Result{Err: errors.New("no answer")}
		}
	}
	return results
}

func (*fakeStore) TryWrite(context.Context, record.ShardKey) error { return nil }

func (f *fakeStore) apply(c storage.Commit) (r storage.Result) {
	switch found := f.fences[c.Shard]; {
	case len(c.Writes) > 0 && found == c.After(): // a repeat
	case found != c.Fence:
		return storage.Result{Fenced: true, Found: found}
	default:
		for _, w := range c.Writes {
			f.data[w.ID] = w.Entity
		}
		f.fences[c.Shard] = c.After()
	}
	for _, fields := range c.Gets {
		r.Got = append(r.Got, storage.Got{Values: make([][]byte, len(fields))})
	}
	for _, id := range c.Loads {
		f.loads++
		loaded := storage.Loaded{Entity: f.data[id]}
		if id == f.damaged {
			loaded = storage.Loaded{Err: errors.New("damaged")}
		}
		r.Loaded = append(r.Loaded, loaded)
	}
	return r
}

// rig is a worker in a bubble. Its type's state is a string that commands append to.
type rig struct {
	t         *testing.T
	store     *fakeStore
	committer *commit.Committer
	rt        *Runtime
	typ       *Type
	shard     *Shard
	gate      chan struct{} // a send lets one blocked handler go on
}

// run calls test in a bubble. Afterwards every call must have had exactly one
// answer, the counts must be zero, and no goroutine may be left.
func run(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		log := slog.New(slog.DiscardHandler)
		r := &rig{t: t, gate: make(chan struct{}), store: &fakeStore{
			fences: map[record.ShardKey]record.Fence{}, data: map[string]record.Entity{}, changed: make(chan struct{}),
		}}
		r.typ = &Type{
			Name: "log", MailboxSize: 4, MaxIdle: maxIdle, StopTimeout: stopTimeout, StateVersion: 1, Methods: r.methods(),
		}
		set, err := dispatch.NewSet(dispatch.Options{Log: log, FakeClock: true})
		if err == nil {
			r.typ.Dispatcher, _, err = set.Acquire(dispatch.Spec{}, r.typ.Name)
		}
		if err != nil {
			t.Fatal(err)
		}
		r.committer = commit.New(r.store, telemetry.Off(), log)
		r.rt = NewRuntime(Limits{Entities: 1 << 20, Bytes: 1 << 30, StateBytes: 1 << 20, CallTimeout: callTimeout}, Deps{
			Telemetry: telemetry.Off(), Log: log, Names: ownNames, Feeds: changefeed.New(changefeed.Deps{View: func() *record.View { return nil }}),
		})
		r.shard = r.open("main")
		go r.committer.Run(t.Context())
		go r.rt.Run(t.Context())
		defer r.finish()
		test(r)
	})
}

func (r *rig) finish() {
	for _, s := range r.rt.openShards() {
		s.Close()
	}
	close(r.gate)
	r.store.set(healthy)
	pass(2 * maxIdle)
	counts := [...]int64{r.rt.entities.Load(), r.rt.bytes.Load(), int64(len(r.rt.openShards()))}
	if counts != [3]int64{} || !r.rt.load.Idle() {
		r.t.Errorf("entities, bytes and shards are %v at the end, and the load is idle: %t", counts, r.rt.load.Idle())
	}
	if !r.rt.loaded.Idle() || !r.rt.turns.Idle() {
		r.t.Error("room is still claimed at the end")
	}
}

func (r *rig) open(key record.ShardKey) *Shard {
	fence := r.store.acquire(key)
	return r.rt.Open(r.typ, fence.Token, r.committer.Open(key, fence, func() {}))
}

func appendInput(t *Turn, state []byte) ([]byte, []byte, error) {
	state = slices.Concat(state, t.Input)
	return state, state, nil
}

// appending is a hook.
func appending(text string) Handler {
	return func(_ *Turn, state []byte) ([]byte, []byte, error) {
		return slices.Concat(state, []byte(text)), nil, nil
	}
}

func erring(err error) Handler {
	return func(*Turn, []byte) ([]byte, []byte, error) { return []byte("spoilt"), nil, err }
}

// gated ignores its context, as the worst handlers do.
func (r *rig) gated(h Handler) Handler {
	return func(t *Turn, state []byte) ([]byte, []byte, error) {
		<-r.gate
		return h(t, state)
	}
}

func (r *rig) methods() map[string]Method {
	command := func(h Handler) Method { return Method{Kind: call.Command, Run: h} }
	return map[string]Method{
		"add":    command(appendInput),
		"block":  command(r.gated(appendInput)),
		"reject": command(erring(&call.Error{Status: 409, Code: "rejected"})),
		"fail":   command(erring(errors.New("secret"))),
		"wrap":   command(erring(fmt.Errorf("secret: %w", errCommitUnsure))),
		"panic":  command(func(*Turn, []byte) ([]byte, []byte, error) { panic("secret") }),
		"get":    {Kind: call.Query, Run: appendInput},
		"view":   {Kind: call.View, Run: appendInput},
		"delete": {Kind: call.Delete},
	}
}

// pending is a call that was sent.
type pending struct {
	t       *testing.T
	mu      sync.Mutex
	replies []call.Reply
}

type option func(*call.Envelope)

func within(d time.Duration) option {
	return func(e *call.Envelope) { e.Deadline = time.Now().Add(d) }
}

func (r *rig) serve(s *Shard, id, method, input string, options ...option) *pending {
	env := &call.Envelope{Request: call.Request{
		ID: id, Method: method, Kind: r.typ.Methods[method].Kind, Input: []byte(input), Deadline: time.Now().Add(callTimeout),
	}}
	for _, o := range options {
		o(env)
	}
	p := &pending{t: r.t}
	s.Serve(env, func(reply call.Reply) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.replies = append(p.replies, reply)
	})
	r.t.Cleanup(func() {
		if n := len(p.answers()); n != 1 {
			r.t.Errorf("%s %s %q had %d answers", id, method, input, n)
		}
	})
	return p
}

// send calls the rig's shard, and lets the call get as far as it can.
func (r *rig) send(id, method, input string, options ...option) *pending {
	defer synctest.Wait()
	return r.serve(r.shard, id, method, input, options...)
}

func (r *rig) release() {
	r.gate <- struct{}{}
	synctest.Wait()
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (p *pending) answers() []call.Reply {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.replies)
}

func (p *pending) reply() call.Reply {
	p.t.Helper()
	synctest.Wait()
	got := p.answers()
	if len(got) != 1 {
		p.t.Fatalf("got %d answers, want 1", len(got))
	}
	return got[0]
}

func (p *pending) waits() *pending {
	p.t.Helper()
	synctest.Wait()
	if got := p.answers(); len(got) > 0 {
		p.t.Fatalf("answered too early: %q, %v", got[0].Body, got[0].Err)
	}
	return p
}

func (p *pending) gives(body string) call.Reply {
	p.t.Helper()
	got := p.reply()
	if got.Err != nil || string(got.Body) != body {
		p.t.Fatalf("got %q, %v; want %q", got.Body, got.Err, body)
	}
	return got
}

func (p *pending) fails(code string) call.Reply {
	p.t.Helper()
	got := p.reply()
	if got.Code() != code || got.Body != nil || got.Version != "" {
		p.t.Fatalf("got %+v, want only the error %s", got, code)
	}
	return got
}

func (p *pending) is(want *call.Error) {
	p.t.Helper()
	if got := p.fails(want.Code).Err; got != want {
		p.t.Fatalf("got %v, want %v", got, want)
	}
}

func (r *rig) stored(id, want string) {
	r.t.Helper()
	synctest.Wait()
	if got := r.store.get(id); string(got.State) != want || (got.Version == "") != (want == "") {
		r.t.Fatalf("%s is stored as %q in version %q, want %q", id, got.State, got.Version, want)
	}
}

// resident checks which entities are in memory, over all shards.
func (r *rig) resident(want ...string) {
	r.t.Helper()
	synctest.Wait()
	var got []string
	for _, s := range r.rt.openShards() {
		s.mu.Lock()
		for id := range s.entities {
			got = append(got, id)
		}
		s.mu.Unlock()
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		r.t.Fatalf("resident are %v, want %v", got, want)
	}
}

func ownNames(typ string) record.Names { return record.Names{Prefix: typ, First: typ} }
