package changefeed

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/changefeed/progress"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/storage/memory"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// masters is a store in which each shard has a master of its own.
type masters struct {
	storage.Shards
	full     map[record.ShardKey]error
	refusals map[record.ShardKey]uint64
}

func (*masters) Lane(shard record.ShardKey) string { return string(shard) }

func (m *masters) TryWrite(_ context.Context, shard record.ShardKey) error { return m.full[shard] }

func (m *masters) Refusals(_ context.Context, shard record.ShardKey) (uint64, error) {
	return m.refusals[shard], nil
}

// recorder is a journal that settles nothing, and whose feed the test reads for it.
type recorder struct {
	Journal
	shard record.ShardKey
	read  func([][]byte)
	parts []commit.Part
}

func (r *recorder) Shard() record.ShardKey              { return r.shard }
func (*recorder) Refusal(string) error                  { return nil }
func (r *recorder) Get(_ []string, done func([][]byte)) { r.read = done }

func (r *recorder) Submit(p commit.Part, _ commit.Waiter) bool {
	r.parts = append(r.parts, p)
	return true
}

type rig struct {
	*Feeds
	*masters
	t *testing.T
}

func newRig(t *testing.T) *rig {
	m := &masters{Shards: new(memory.Store), full: map[record.ShardKey]error{}, refusals: map[record.ShardKey]uint64{}}
	return &rig{t: t, masters: m, Feeds: New(Deps{
		View: func() *record.View { return nil }, Store: m, Retention: 1 << 30,
		Cadence: Cadence{Save: time.Hour, Tend: time.Hour}, Telemetry: telemetry.Off(), Log: slog.New(slog.DiscardHandler),
	})}
}

// open returns a shard whose feed is yet to be read. Its space is relieved by no goroutine, as if that were slow to run.
func (r *rig) open(number int) (*Shard, *recorder) {
	j := &recorder{shard: r.ShardKey("cell", number)}
	s := r.Open(Tenure{Token: "next", Journal: j})
	s.space.relieving.Store(true)
	r.t.Cleanup(s.Close)
	return s, j
}

// behind returns a stored feed with a paused consumer, for which so many changes are kept. With lapsed, it ends with the lapse's first commit.
func behind(changes, size int, lapsed bool) [][]byte {
	log := progress.Open("last", record.FeedHead{}, nil)
	log.Follow(progress.Wants{Seq: 1, List: []progress.Want{{Consumer: "search", Type: "cell", Run: "r", FromNow: true}}}, false)
	for range changes {
		log.Append(make([]byte, size))
	}
	if lapsed {
		log.Lapse(log.Subs[0])
	}
	ops, _ := log.Commit(nil, true)
	var values [][]byte
	for _, field := range record.FeedFields() {
		values = append(values, ops[slices.IndexFunc(ops, func(op record.Op) bool { return op.Name == field })].Value)
	}
	return values
}

// A refused turn makes its shard open again, and undoes whatever shares its commit or follows it.
// So a writer that keeps trying could keep the memory that it needs from ever being freed.
func TestAShardThatOpensFreesMemoryBeforeItsFirstTurn(t *testing.T) {
	for name, c := range map[string]struct {
		stored [][]byte
		last   uint64
	}{
		"a lapse that was undone":       {behind(4, 1<<20, false), 4},
		"the changes that a lapse left": {behind(600, 1, true), 600},
	} {
		t.Run(name, func(t *testing.T) {
			s, j := newRig(t).open(0)
			s.space.shortage.Store(&shortage{leastRoom, time.Now().Add(time.Hour)})
			var before []commit.Part
			s.WhenKnown(func() { before = j.parts })
			j.read(c.stored)
			removes := func(op record.Op) bool { return op.Remove && op.Name == record.FeedField(c.last) }
			if len(before) != 1 || !before[0].Forced || !before[0].Last || !slices.ContainsFunc(before[0].Ops, removes) {
				t.Errorf("the first turn follows %+v, want a forced commit that no turn joins and that removes change %d", before, c.last)
			}
		})
	}
}

func TestASpaceKeepsLessIfAnyOfItsMastersRefusesWrites(t *testing.T) {
	for name, c := range map[string]struct {
		happens func(*masters, record.ShardKey)
		short   bool
	}{
		"it has refused some long ago": {func(*masters, record.ShardKey) {}, false},
		"it refuses all":               {func(m *masters, at record.ShardKey) { m.full[at] = storage.ErrNoMemory }, true},
		"it has refused a large one":   {func(m *masters, at record.ShardKey) { m.refusals[at]++ }, true},
		"it has restarted":             {func(m *masters, at record.ShardKey) { m.refusals[at] = 0 }, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			larger, first := r.open(0)
			smaller, second := r.open(1)
			first.read(behind(3, 1<<20, false))
			second.read(behind(2, 1<<20, false))
			r.masters.refusals[second.shard] = 7
			r.makeRoom(t.Context(), []*Shard{larger, smaller})
			c.happens(r.masters, second.shard)
			r.makeRoom(t.Context(), []*Shard{larger, smaller})
			if why := larger.space.excess(); (why != "") != c.short {
				t.Errorf("the reason to keep less is %q", why)
			}
		})
	}
}
