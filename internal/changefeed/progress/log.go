// Package progress decides what one shard's change feed stores, and how far each consumer is in it.
// It has no lock, goroutine or clock.
//
// Every change gets a number. One is stored while some subscription keeps it, and is removed by
// the commit that stores the last of their positions, or by a later one.
package progress

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// trimmedAtOnce is how many changes one commit removes. It is far more than a turn adds, so no writers outrun it.
const trimmedAtOnce = 512

// Want is a consumer that takes a shard's type.
type Want struct {
	Consumer, Type, Run string
	FromNow             bool
	// Waits says that it is paused, or that no worker hosts it.
	Waits bool
}

// Wants is what the view with a Seq asks of the shards of a space.
type Wants struct {
	List            []Want
	Generation, Seq uint64
}

// Log is a shard's feed, from an acquisition to its end.
type Log struct {
	// Head includes the changes that are on their way to Redis, and Durable does not.
	Head    record.FeedHead
	Durable record.Point
	Subs    []*Sub

	token string
	// unsaved says that some subscription differs from what was last given to a commit.
	unsaved bool
	// leftover says that the last trim has reached its limit, and left changes that nobody needs.
	leftover bool
	// decisions counts the steps that no consumer may hear of before they are durable. Of those, given have gone to a commit, and saved have passed.
	decisions, given, saved uint64
}

// Receipt is what a commit makes durable.
type Receipt struct {
	head      record.Point
	decisions uint64
}

// Open goes on from what is stored, under the tenure's token.
func Open(token string, head record.FeedHead, stored []record.Subscription) *Log {
	if head.Mark == "" {
		head.Mark = token
	}
	l := &Log{Head: head, Durable: head.Point, token: token}
	for _, s := range stored {
		l.Subs = append(l.Subs, &Sub{Subscription: s, Waits: true})
	}
	l.leftover = head.Trimmed < l.tail().N
	return l
}

// Follow makes the subscriptions those that a view wants. With lost, the stored ones could not be read.
func (l *Log) Follow(w Wants, lost bool) {
	l.Subs = slices.DeleteFunc(l.Subs, func(s *Sub) bool {
		s.Waits = true
		// An owner's view can be older than the last owner's.
		gone := w.Seq >= s.Since && !slices.ContainsFunc(w.List, s.is)
		if gone {
			l.decide(s)
		}
		return gone
	})
	for _, want := range w.List {
		at := slices.IndexFunc(l.Subs, func(s *Sub) bool { return s.is(want) })
		if at < 0 {
			at, l.Subs = len(l.Subs), append(l.Subs, &Sub{Subscription: record.Subscription{Generation: w.Generation}})
		}
		s := l.Subs[at]
		s.Waits = want.Waits
		// Under another generation a local region may have written, past the feed.
		if s.Run == want.Run && s.Generation == w.Generation {
			continue
		}
		fromNow := want.FromNow && !lost && s.Generation == w.Generation && w.Seq >= s.Since
		s.Subscription = record.Subscription{
			Consumer: want.Consumer, Type: want.Type, Run: want.Run, Generation: w.Generation, Since: w.Seq,
			Phase: record.SnapshotDue, Point: l.Head.Point, Follows: s.Follows,
		}
		if l.decide(s); fromNow {
			// A consumer that has a position from an earlier run must refuse this one's first part.
			s.Phase, s.Snapshot, s.Follows = record.Following, l.newID(), ""
		}
	}
}

func (l *Log) decide(s *Sub) {
	l.decisions++
	s.decided, l.unsaved = l.decisions, true
}

// newID follows a decision.
func (l *Log) newID() string { return l.token + "-" + strconv.FormatUint(l.decisions, 36) }

// Keeps reports whether the next change will be stored.
func (l *Log) Keeps() bool { return slices.ContainsFunc(l.Subs, (*Sub).Keeps) }

// Append numbers a change, and returns what stores it. That is nothing unless the log Keeps it. Commit must follow.
func (l *Log) Append(change []byte) (op record.Op, kept bool) {
	l.Head.Point = l.Head.Next(l.token, change)
	if l.Keeps() {
		return record.Put(record.FeedField(l.Head.N), l.Head.Before(change)), true
	} else if l.Head.Trimmed == l.Head.N-1 {
		l.Head.Trimmed++
	}
	return op, false
}

// tail is the point after which changes are kept.
func (l *Log) tail() record.Point {
	tail := l.Head.Point
	for _, s := range l.Subs {
		if s.Keeps() && s.N < tail.N {
			tail = s.Point
		}
	}
	return tail
}

// Kept is the bytes of the changes that some consumer has yet to take.
func (l *Log) Kept() int64 { return l.Head.Bytes - l.tail().Bytes }

// KeptFor is the bytes of those that one has yet to take.
func (l *Log) KeptFor(s *Sub) int64 { return s.Kept(l.Head.Point) }

// Unsaved reports whether a commit of its own would store or remove anything.
func (l *Log) Unsaved() bool { return l.unsaved || l.Head.Trimmed < l.tail().N }

// Urgent reports whether that should not wait for company.
func (l *Log) Urgent() bool {
	return l.given < l.decisions || l.leftover || l.tail().N-l.Head.Trimmed >= trimmedAtOnce
}

// Commit adds to ops what stores the head. With all, or where that is urgent, it also stores the subscriptions and removes what they have passed.
func (l *Log) Commit(ops []record.Op, all bool) ([]record.Op, Receipt) {
	if all = all || l.Urgent(); all {
		for upTo := min(l.tail().N, l.Head.Trimmed+trimmedAtOnce); l.Head.Trimmed < upTo; {
			l.Head.Trimmed++
			ops = append(ops, record.Delete(record.FeedField(l.Head.Trimmed)))
		}
		l.given, l.leftover = l.decisions, l.Head.Trimmed < l.tail().N
	}
	receipt := Receipt{l.Head.Point, l.given}
	if len(l.Subs) == 0 && l.Head.Trimmed == l.Head.N {
		l.unsaved = false
		return append(ops, record.Delete(record.FieldFeed), record.Delete(record.FieldSubscriptions)), receipt
	}
	if all && l.unsaved {
		stored := make([]*record.Subscription, len(l.Subs))
		for i, s := range l.Subs {
			stored[i] = &s.Subscription
		}
		ops, l.unsaved = append(ops, record.Put(record.FieldSubscriptions, record.Line(stored))), false
	}
	return append(ops, record.Put(record.FieldFeed, l.Head.Encode())), receipt
}

// Committed takes the receipts of the commits that were applied, in their order.
func (l *Log) Committed(r Receipt) { l.Durable, l.saved = r.head, r.decisions }

// Check returns an invariant that does not hold, or nil.
func (l *Log) Check() error {
	if l.Durable.N > l.Head.N || l.Head.Trimmed > l.tail().N || l.saved > l.given || l.given > l.decisions {
		return fmt.Errorf("the feed has the head %+v and the tail %+v, is durable up to %+v, and has saved %d and given %d of %d decisions",
			l.Head, l.tail(), l.Durable, l.saved, l.given, l.decisions)
	}
	for _, s := range l.Subs {
		lapsedInPlace := !s.Lapsed || s.Phase != record.Following
		if s.N > l.Head.N || !lapsedInPlace || (s.Step > 0) != (s.Phase == record.SnapshotRuns) {
			return fmt.Errorf("the feed has the head %+v, and the subscription %+v", l.Head, s.Subscription)
		}
	}
	return nil
}
