package progress

import "github.com/shardkeel/shardkeel/internal/storage/record"

// Sub is one consumer's subscription.
//
// A snapshot does not hold the changes up. Each of its pages is read together with the feed's head, and is delivered
// right after the change that this names. So whatever the consumer gets is true at the position that it then has.
type Sub struct {
	record.Subscription
	// Waits says that nothing is delivered for now.
	Waits bool

	// decided is the count of its last decision.
	decided uint64
}

func (s *Sub) is(w Want) bool { return s.Consumer == w.Consumer && s.Type == w.Type }

// Scans reports whether it needs pages of a snapshot.
func (s *Sub) Scans() bool { return s.Phase == record.SnapshotBegins || s.Phase == record.SnapshotRuns }

// Has reports whether the consumer has all that was committed up to a change.
func (s *Sub) Has(n uint64) bool { return s.Phase == record.Following && s.N >= n }

// Turn changes whenever what was read for the subscription may no longer continue it.
func (s *Sub) Turn() uint64 { return s.decided }

// Ready reports whether a part may be made for a subscription. A snapshot's first mark must be durable by then, so that a
// deposed owner begins none. So must a lapse, or the next owner could take a position beyond a gap for one with no gap.
func (l *Log) Ready(s *Sub) bool { return !s.Waits && s.decided <= l.saved }

// Page is where a snapshot stands after one of its pages.
type Page struct {
	Cursor string
	Last   bool
}

// Part is what a consumer is told of a run of changes, and what follows if it takes them.
type Part struct {
	Follows, Position, Snapshot string
	Begins, Ends                bool

	to     record.Point
	step   uint64
	cursor string
}

// Part describes the changes up to a point, and after them a page unless that is nil.
// With neither it only asks whether the consumer is there, and has the position that it is thought to have.
func (s *Sub) Part(to record.Point, page *Page) Part {
	if s.Phase == record.SnapshotDue {
		return Part{Follows: s.Follows, Position: s.Follows}
	}
	p := Part{Follows: s.Follows, Snapshot: s.Snapshot, Begins: s.Phase == record.SnapshotBegins, to: to, step: s.Step, cursor: s.Cursor}
	if p.Begins || page != nil {
		p.step++
	}
	if page != nil {
		p.cursor, p.Ends = page.Cursor, page.Last
	}
	if p.Ends {
		p.step = 0
	}
	p.Position = record.Position{N: to.N, Mark: to.Mark, Snapshot: s.Snapshot, Step: p.step}.String()
	return p
}

// Taken notes that the consumer has taken a part.
func (l *Log) Taken(s *Sub, p Part) {
	before := s.Subscription
	s.Follows, s.Error = p.Position, ""
	if s.Phase == record.SnapshotDue {
		l.begin(s)
	} else if p.Snapshot == s.Snapshot {
		s.Cursor = p.cursor
		s.reach(p.to, p.step)
	}
	l.unsaved = l.unsaved || s.Subscription != before
}

func (s *Sub) reach(to record.Point, step uint64) {
	s.Point, s.Step, s.Phase = to, step, record.SnapshotRuns
	if step > 0 {
		return
	}
	if s.Cursor, s.Phase = "", record.Following; s.Lapsed {
		s.Phase = record.SnapshotDue
	}
}

func (l *Log) begin(s *Sub) {
	l.decide(s)
	s.Phase, s.Lapsed, s.Point = record.SnapshotBegins, false, l.Head.Point
	s.Snapshot, s.Step, s.Cursor = l.newID(), 0, ""
}

// Claims returns the change that must be read to judge a consumer's own position, or zero if none need be.
func (l *Log) Claims(s *Sub, position string) uint64 {
	if p := record.ParsePosition(position); s.Keeps() && p.Snapshot == s.Snapshot && p.N > s.N && p.N <= l.Durable.N {
		return p.N
	}
	return 0
}

// Refused takes a consumer's own position, and the point of the change that it Claims. It goes on from there if that is
// a later place in this very history, as when the last owner died before it had heard. Otherwise it begins a snapshot, and says so.
func (l *Log) Refused(s *Sub, position string, claimed record.Point) (snapshot bool) {
	p := record.ParsePosition(position)
	s.Follows, s.Error, l.unsaved = position, "", true
	if p.N == s.N || s.Lapsed {
		claimed = s.Point
	}
	later := s.Phase != record.SnapshotDue && p.Snapshot == s.Snapshot && (p.Step == 0 || s.Scans() && p.Step >= s.Step)
	// A snapshot that has lapsed is followed by another, so any place in it will do.
	if later && (s.Lapsed || p.Mark != "" && p.N == claimed.N && p.Mark == claimed.Mark) {
		s.reach(claimed, p.Step)
		if s.Phase != record.SnapshotDue {
			return false
		}
	}
	l.begin(s)
	return true
}

// Failed notes why the consumer has not taken a part.
func (l *Log) Failed(s *Sub, cause string, now int64) {
	l.unsaved, s.Error, s.FailedAt = true, cause, now
}

// Lapse stops keeping changes for a subscription. A snapshot that runs goes on to its end, or writers could keep every one from ending.
func (l *Log) Lapse(s *Sub) {
	l.decide(s)
	underWay := s.Phase == record.SnapshotRuns || s.Phase == record.SnapshotBegins && !s.Waits && s.Error == ""
	if s.Lapsed = true; !underWay {
		s.Phase = record.SnapshotDue
	}
}
