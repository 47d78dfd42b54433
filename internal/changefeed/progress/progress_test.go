package progress

import (
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// shard is a log with the fields that its commits have stored.
type shard struct {
	*Log
	t      *testing.T
	wants  Wants
	fields map[string][]byte
}

// newShard has consumers that follow from now.
func newShard(t *testing.T, consumers ...string) *shard {
	s := &shard{t: t, fields: map[string][]byte{}}
	for _, name := range consumers {
		s.wants.List = append(s.wants.List, Want{Consumer: name, Type: "order", Run: "r", FromNow: true})
	}
	s.move("first")
	return s
}

// move gives the shard to an owner that knows only what is stored.
func (s *shard) move(token string) {
	head, subscriptions, err := record.DecodeFeed([][]byte{s.fields[record.FieldFeed], s.fields[record.FieldSubscriptions]})
	if err != nil {
		s.t.Fatal(err)
	}
	s.Log = Open(token, head, subscriptions)
	s.Follow(s.wants, false)
	s.commit(nil, true)
}

func (s *shard) commit(ops []record.Op, all bool) {
	ops, receipt := s.Commit(ops, all)
	for _, op := range ops {
		if s.fields[op.Name] = op.Value; op.Remove {
			delete(s.fields, op.Name)
		}
	}
	if s.Committed(receipt); s.Check() != nil {
		s.t.Fatal(s.Check())
	}
}

func (s *shard) write(changes int) {
	for range changes {
		var ops []record.Op
		if op, kept := s.Append([]byte("a change")); kept {
			ops = append(ops, op)
		}
		s.commit(ops, false)
	}
}

// wantStored saves all that there is to save, and counts the changes.
func (s *shard) wantStored(want int) {
	s.t.Helper()
	for s.Unsaved() {
		s.commit(nil, true)
	}
	got := 0
	for name := range s.fields {
		if name[0] == record.KindChange {
			got++
		}
	}
	if got != want {
		s.t.Errorf("%d changes are stored, want %d", got, want)
	}
}

func TestAChangeIsStoredUntilNobodyNeedsIt(t *testing.T) {
	const many = 3 * trimmedAtOnce
	s := newShard(t, "quick", "slow")
	quick, slow := s.Subs[0], s.Subs[1]
	s.write(many)
	s.Taken(quick, quick.Part(s.Durable, nil))
	s.write(2)
	if s.wantStored(many + 2); s.KeptFor(slow) != s.Kept() || s.KeptFor(quick) != 2*s.Kept()/(many+2) {
		t.Errorf("of %d bytes it keeps %d and %d for each", s.Kept(), s.KeptFor(quick), s.KeptFor(slow))
	}
	s.Lapse(slow)
	if s.Ready(slow) || !s.Ready(quick) {
		t.Error("only the subscription whose lapse is not durable must wait")
	}
	s.wantStored(2)
	s.Follow(Wants{}, false)
	if s.wantStored(0); len(s.fields) > 0 {
		t.Errorf("with no consumer the shard has %q", s.fields)
	}
}

func TestARefusalGoesOnOnlyFromALaterPlaceInThisHistory(t *testing.T) {
	for name, tc := range map[string]struct {
		change   func(*record.Position)
		snapshot bool
	}{
		"a later place":          {func(*record.Position) {}, false},
		"an earlier place":       {func(p *record.Position) { p.N = 1 }, true},
		"beyond the head":        {func(p *record.Position) { p.N = 9 }, true},
		"in a history that fell": {func(p *record.Position) { p.Mark = "other" }, true},
		"after another snapshot": {func(p *record.Position) { p.Snapshot = "other" }, true},
		"inside the snapshot":    {func(p *record.Position) { p.Step = 1 }, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShard(t, "search")
			s.write(2)
			s.Taken(s.Subs[0], s.Subs[0].Part(s.Durable, nil))
			s.wantStored(0)
			s.write(2)
			unheard := record.ParsePosition(s.Subs[0].Part(s.Durable, nil).Position)
			s.write(1)
			s.move("second")

			tc.change(&unheard)
			sub := s.Subs[0]
			claimed, _, _ := record.CutPoint(s.fields[record.FeedField(s.Claims(sub, unheard.String()))])
			if got := s.Refused(sub, unheard.String(), claimed); got != tc.snapshot || sub.Has(4) == tc.snapshot || sub.Has(5) {
				t.Errorf("a snapshot: %v, with %+v", got, sub)
			}
		})
	}
}

func TestASnapshotThatLapsesEndsAndIsFollowedByAnother(t *testing.T) {
	s := newShard(t, "search")
	s.wants.List[0].Run, s.wants.List[0].FromNow = "restarted", false
	s.move("second")
	sub := s.Subs[0]
	take := func(page *Page) Part {
		if s.commit(nil, true); sub.Behind(s.Durable) == 0 || sub.Has(0) {
			t.Errorf("it seems to have all, with %+v", sub)
		}
		p := sub.Part(s.Durable, page)
		s.Taken(sub, p)
		return p
	}
	take(nil)
	first := take(&Page{Cursor: "half"})
	s.Lapse(sub)
	s.write(3)
	s.wantStored(0)
	end := take(&Page{Last: true})
	take(nil)
	second := take(&Page{Last: true})
	if !first.Begins || !end.Ends || end.Snapshot != first.Snapshot || !second.Begins || second.Snapshot == first.Snapshot || !sub.Has(3) {
		t.Errorf("the parts are %+v, %+v and %+v", first, end, second)
	}
}
