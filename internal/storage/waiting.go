package storage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
)

// A page of waiting messages closes once it has done pageWork. A name costs 1, and so does a look at a shard.
const (
	pageWork     = 1 << 16
	workPerPeek  = 128
	bytesPerWork = 256

	// A page glances at several shards at once, which is all that most of them need.
	namesPerGlance = 8
)

// Sender is a type whose shards may hold waiting messages.
type Sender struct {
	Type  string
	Space *record.Space
	// Horizon is the furthest ahead that the schedule can have a tick which is due already.
	Horizon time.Duration
}

// Receivers is what the cluster's view says of the receivers of messages.
type Receivers interface {
	// Obstacle is admin.NoType, admin.NoMethod, or empty if some worker could run the method.
	Obstacle(to record.Address, method string) string
	// StepObstacle is the same for a step of a transaction, which need not be a command.
	StepObstacle(to record.Address, method string) string
	// Space has the receiver's receipts. It is nil where there are none.
	Space(to record.Address) *record.Space
	// Paused reports whether the messages from and to an address wait for an operator.
	Paused(end record.Address) bool
}

// WaitingQuery asks for one page of the messages that are due and have not run.
type WaitingQuery struct {
	Senders   []Sender
	Receivers Receivers
	Filter    admin.MessageFilter
	Now       time.Time
	After     WaitingPlace
	Limit     int
	// Unpaused leaves out the messages that are paused.
	Unpaused bool
}

// WaitingPlace is how far a listing has got. It goes by prefix, by shard, and then through
// the ranges of that shard. The zero value is its start.
type WaitingPlace struct {
	Prefix string `json:"p"`
	Shard  int    `json:"s,omitempty"`
	Range  int    `json:"r,omitempty"`
	// Name is the last that was passed. In the schedule it has a Score, and Ties names of that score came before it.
	Name  string `json:"n,omitempty"`
	Score int64  `json:"c,omitempty"`
	Ties  int    `json:"t,omitempty"`
	// Timer is set if a page ended among the timers of the entity Name, and is the last one listed.
	Timer string `json:"m,omitempty"`
}

// Valid reports whether a listing can go on from the place.
func (p WaitingPlace) Valid() bool {
	return p.Shard >= 0 && p.Range >= 0 && p.Score >= 0 && p.Ties >= 0 && p.Ties <= maxTies
}

func (p WaitingPlace) bookmark() bookmark { return bookmark{p.Score, p.Name, p.Ties} }

// Waiting is a message that is due and has not run.
type Waiting struct {
	From, To record.Address
	// Target names it to its sender, and MessageID to its handler.
	Target, MessageID string
	// Method is empty if what is stored is damaged.
	Method string
	// Tick says that it is a timer's, and Timer is that one's name.
	Tick     bool
	Timer    string
	Reason   string
	Since    int64
	Failures int
	// Retry is when it runs again, if it has been put off.
	Retry  int64
	Paused bool
	// stepObstacle is what keeps some step of a transaction from running.
	stepObstacle string
}

// WaitingMessages returns a page, and where to go on, which is nil at the end. A message
// that waits throughout a listing comes at least once.
func WaitingMessages(ctx context.Context, s Store, q WaitingQuery) ([]Waiting, *WaitingPlace, error) {
	w := &waitingWalk{WaitingQuery: q, store: s, at: q.After, listed: map[Waiting]bool{}}
	senders := slices.SortedFunc(slices.Values(q.Senders), func(a, b Sender) int { return cmp.Compare(a.Space.Prefix, b.Space.Prefix) })
	for _, sender := range senders {
		prefix := sender.Space.Prefix
		if prefix < w.at.Prefix {
			continue
		} else if prefix > w.at.Prefix {
			w.at = WaitingPlace{Prefix: prefix}
		}
		w.sender = sender
		for w.at.Shard < len(sender.Space.Shards) {
			if w.full() {
				return w.page, &w.at, nil
			}
			if err := w.someShards(ctx); err != nil {
				return nil, nil, fmt.Errorf("list the waiting messages of %s: %w", prefix, err)
			}
		}
	}
	return w.page, nil, nil
}

// waitingWalk makes one page.
type waitingWalk struct {
	WaitingQuery
	store  Store
	sender Sender
	at     WaitingPlace
	work   int
	page   []Waiting
	listed map[Waiting]bool
	// These count the shards and the names that the page has passed.
	shards, names int
}

// appetite is how many names to read next: enough to fill the page, or where few
// match, as many again as it has passed. So a page uses most of what it reads.
func (w *waitingWalk) appetite() int { return min(max(w.Limit-len(w.page)+1, w.names), namesPerStep) }

func (w *waitingWalk) full() bool { return len(w.page) >= w.Limit || w.work >= pageWork }

func (w *waitingWalk) shard(n int) record.ShardKey { return w.store.ShardKey(w.sender.Space.Prefix, n) }

func (w *waitingWalk) peek(ctx context.Context, looks []Look) ([]Reads, error) {
	if len(looks) == 0 {
		return nil, nil
	}
	found, err := w.store.Peek(ctx, looks)
	w.work += workPerPeek + len(looks)
	for _, reads := range found {
		for _, ranged := range reads.Ranged {
			w.work += len(ranged.Names)
		}
		for _, got := range reads.Got {
			for _, value := range got.Values {
				w.work += 1 + len(value)/bytesPerWork
			}
		}
	}
	return found, err
}

// ranges has all of a shard's names that can match the filter. The schedule comes first,
// because a delayed message moves from there to the queue.
func (w *waitingWalk) ranges(shard int) []Range {
	f := w.Filter
	due := Range{Place: record.Due, Min: 1, Max: w.Now.UnixMilli(), Limit: namesPerGlance}
	var receiver record.Address
	if (f.Type == "" || f.Type == w.sender.Type) && (f.ID == "" || record.ShardOf(f.ID, len(w.sender.Space.Shards)) == shard) {
		due.Max += w.sender.Horizon.Milliseconds()
	} else {
		receiver = record.Address{Type: f.Type, ID: f.ID} // no sender here can match
	}
	ranges := []Range{due, {Place: record.Due, Min: record.DelayedBand, Max: record.DelayedBand + w.Now.UnixMilli(), Limit: namesPerGlance}}
	if f.Delayed {
		ranges[1].Max = delayedSends.Max
	}
	for _, receiver.Service = range []bool{false, true} {
		start := receiver.Destination()
		if receiver.Type != "" {
			start += "\t"
		}
		if receiver.Type != "" && receiver.ID != "" {
			start += receiver.Receiver() + "\t"
		}
		// No text in UTF-8 has the byte 0xff.
		ranges = append(ranges, Range{Place: record.Queue, From: start, Before: start + "\xff", Limit: namesPerGlance})
	}
	return ranges
}

// someShards goes on until the page is full, or through a few times as many shards as it has passed.
func (w *waitingWalk) someShards(ctx context.Context) error {
	var looks []Look
	for n := w.at.Shard; n < min(w.at.Shard+min(1+3*w.shards, shardsAtOnce), len(w.sender.Space.Shards)); n++ {
		looks = append(looks, Look{Shard: w.shard(n), Ranges: w.ranges(n)})
	}
	glances, err := w.peek(ctx, looks)
	if err != nil {
		return err
	}
	for i, look := range looks {
		for w.at.Range < len(look.Ranges) {
			ended, err := w.oneRange(ctx, look.Ranges[w.at.Range], glances[i].Ranged[w.at.Range])
			if err != nil || !ended {
				return err
			}
			w.at = WaitingPlace{Prefix: w.at.Prefix, Shard: w.at.Shard, Range: w.at.Range + 1}
		}
		w.at = WaitingPlace{Prefix: w.at.Prefix, Shard: w.at.Shard + 1}
		w.shards++
	}
	return nil
}

// oneRange goes on from the walk's place, given the first names of the range. It reports whether it got to the end.
func (w *waitingWalk) oneRange(ctx context.Context, r Range, glance Ranged) (ended bool, _ error) {
	s := newScan(w.shard(w.at.Shard), r, bookmark{})
	s.take(glance)
	// A page that ended among an entity's timers goes on with that entity.
	if w.at.Timer != "" {
		if passed, err := w.visit(ctx, []lead{w.examine(w.at.bookmark())}); err != nil || !passed {
			return false, err
		}
	}
	for {
		var leads []lead
		for _, b := range s.found {
			if b.compare(w.at.bookmark()) > 0 {
				leads = append(leads, w.examine(b))
			}
		}
		passed, err := w.visit(ctx, leads)
		if err != nil || !passed {
			return false, err
		}
		if !s.more || w.full() {
			return !s.more, nil
		}
		r.Limit = w.appetite()
		s = newScan(s.shard, r, w.at.bookmark())
		if err := runScans(ctx, w.peek, s); err != nil {
			return false, err
		}
	}
}

// A lead is a name in a shard's schedule or queue.
type lead struct {
	bookmark
	// field holds the send, or the entity's timers. It is empty if the name is of no interest.
	field string
	entry record.Entry
	found []Waiting
}

// visit lists the messages of some leads, and reports whether the page had room for all.
func (w *waitingWalk) visit(ctx context.Context, leads []lead) (passed bool, _ error) {
	for len(leads) > 0 {
		if w.full() {
			return false, nil
		}
		n, err := w.read(ctx, leads)
		if err != nil {
			return false, err
		}
		for _, l := range leads[:n] {
			if !w.pass(l) {
				return false, nil
			}
		}
		leads = leads[n:]
	}
	return true, nil
}

// pass adds a lead's messages to the page, and reports whether it had room for all.
func (w *waitingWalk) pass(l lead) bool {
	if len(w.page) >= w.Limit {
		return false
	}
	w.at.Name, w.at.Score, w.at.Ties = l.name, l.score, l.ties
	w.names++
	for _, m := range l.found {
		identity := Waiting{From: m.From, Target: m.Target}
		if w.at.Timer != "" && m.Timer <= w.at.Timer || w.listed[identity] || w.Unpaused && m.Paused || w.Filter.Reason != "" && m.Reason != w.Filter.Reason {
			continue
		}
		if len(w.page) >= w.Limit {
			return false
		}
		w.page, w.listed[identity] = append(w.page, m), true
		w.at.Timer = cmp.Or(m.Timer, "\x00") // the row for damaged timers has no name, and comes first
	}
	w.at.Timer = ""
	return true
}
