package client

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

const (
	// A message that only waits for its turn, a change that a consumer has not taken and a held entity need attention after tooLong.
	tooLong = 30 * time.Second
	// Of each type's waiting messages, so many pages of so many are looked at.
	waitingPages, waitingPage = 2, 250
	// Redis needs attention from nearlyFull percent of its memory on.
	nearlyFull = 90
	// surveyTimeout leaves a request the time to say that Redis does not answer.
	surveyTimeout = 5 * time.Second
	// A survey is given again for surveyRest times as long as it took, so that any number of consoles cost Redis little.
	// The metrics are collected whether or not anyone looks, so they wait for gaugeRest times as long.
	surveyRest, gaugeRest = 10, 100
)

// attention is the last survey.
type attention struct {
	mu    sync.Mutex
	last  admin.Attention
	until time.Time
}

// Attention lists what needs an operator, the gravest first.
func (c *Client) Attention(ctx context.Context) (admin.Attention, *call.Error) {
	if _, err := c.view(); err != nil {
		return admin.Attention{}, err
	}
	asked, a := time.Now(), &c.attention
	a.mu.Lock()
	defer a.mu.Unlock()
	if asked.Before(a.until) {
		return a.last, nil
	}
	s := survey{Client: c, v: c.watcher.View(), now: time.Now()}
	a.last = admin.Attention{Concerns: s.run(context.WithoutCancel(ctx))}
	a.until = time.Now().Add(min(surveyRest*s.reading, surveyTimeout))
	return a.last, nil
}

// GaugeAttention serves the concerns as a metric until ctx ends. A collection gets those of the last survey, and has the next one made.
func (c *Client) GaugeAttention(ctx context.Context) {
	var last atomic.Pointer[[]admin.Concern]
	last.Store(new([]admin.Concern))
	collected := make(chan struct{})
	c.tel.ObserveAttention(func() []admin.Concern {
		select {
		case collected <- struct{}{}:
		default:
		}
		return *last.Load()
	})
	for c.watcher.Await(ctx, func(*membership.View) bool { return true }) != nil {
		select {
		case <-collected:
		case <-ctx.Done():
			return
		}
		s := survey{Client: c, v: c.watcher.View(), now: time.Now()}
		last.Store(new(s.run(ctx)))
		if !pause.For(ctx, min(gaugeRest*s.reading, time.Minute)) {
			return
		}
	}
}

// A survey finds the concerns of one moment.
type survey struct {
	*Client
	v   *membership.View
	now time.Time
	// reading is how long it has read Redis.
	reading time.Duration

	mu    sync.Mutex
	found []admin.Concern
}

func (s *survey) add(c admin.Concern, summary string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.Summary = fmt.Sprintf(summary, args...)
	s.found = append(s.found, c)
}

// counted is a count with its noun, as in "at least 2 shards".
func counted(c admin.Concern, one, many string) string {
	switch {
	case c.More:
		return fmt.Sprint("at least ", c.Count, " ", many)
	case c.Count == 1:
		return "1 " + one
	}
	return fmt.Sprint(c.Count, " ", many)
}

func (s *survey) run(ctx context.Context) []admin.Concern {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	var parts sync.WaitGroup
	parts.Go(func() { s.workers(ctx) })
	s.layout()
	s.memory(ctx)
	for _, part := range []func(context.Context) *call.Error{s.letters, s.waiting, s.runs, s.consumers, s.indexes, s.held} {
		if err := part(ctx); err != nil {
			s.add(admin.Concern{Kind: admin.RedisAway, Count: 1, Detail: `this list is not whole; "shardkeel doctor" says more`}, "Redis does not answer this gateway in time")
			break
		}
	}
	s.reading = time.Since(s.now)
	parts.Wait()
	slices.SortFunc(s.found, func(a, b admin.Concern) int {
		return cmp.Or(cmp.Compare(slices.Index(admin.ConcernKinds, a.Kind), slices.Index(admin.ConcernKinds, b.Kind)),
			cmp.Compare(b.Count, a.Count), cmp.Compare(a.Summary, b.Summary))
	})
	return append([]admin.Concern{}, s.found...)
}

// stored returns a type for each space that has fenced shards.
func (s *survey) stored() []*membership.Entry {
	return slices.DeleteFunc(slices.Collect(maps.Values(sendersByPrefix(s.v, ""))), func(e *membership.Entry) bool { return e.Space.Shape.IsLocal() })
}

func (s *survey) memory(ctx context.Context) {
	if used, limit := s.store.Usage(ctx); limit > 0 && 100*used/limit >= nearlyFull {
		c := admin.Concern{Kind: admin.LowMemory, Count: 1, Detail: "at 100% it refuses writes; raise maxmemory, or delete what fills it"}
		s.add(c, "Redis uses %d%% of its maxmemory", 100*used/limit)
	}
}

func (s *survey) layout() {
	for _, entry := range s.stored() {
		name, c := entry.Type.Name, admin.Concern{Kind: admin.NoOwner, Name: entry.Type.Name}
		for n := range entry.Space.Shards {
			if !s.v.Members[s.v.Assignment(entry.Space, n).Owner].Live() {
				c.Count++
			}
		}
		if len(entry.Hosts) == 0 {
			c.Detail = "no live worker hosts the type; start one, or delete the type if it is not needed any more"
		}
		if c.Count > 0 {
			s.add(c, "%s has %s with no owner", name, counted(c, "shard", "shards"))
		}
		if p, paused := s.v.Pauses[entry.Space.Prefix]; paused {
			c := admin.Concern{Kind: admin.Paused, Name: name, Count: 1, Since: instant(p.Since)}
			if p.By != "" {
				c.Detail = "by " + p.By
			}
			s.add(c, "the timers, sends and runs of %s are paused", name)
		}
	}
}

func (s *survey) workers(ctx context.Context) {
	answers, silent := askWorkers[[]admin.Concern](ctx, s.Client, s.v, call.Request{Method: admin.AskConcerns})
	if len(silent) == len(s.v.Live()) {
		s.add(admin.Concern{Kind: admin.WorkerAway, Count: int64(max(1, len(silent))), Detail: "start one; if it exits, its log says why"}, "no worker answers, so no call is served")
	}
	for _, m := range s.v.Live() {
		if m.Unreachable || m.Status == record.Up && slices.Contains(silent, m) {
			s.add(admin.Concern{Kind: admin.WorkerAway, Name: m.Name, ID: m.UID, Count: 1}, "the worker %s cannot be reached", m.Name)
		}
	}
	type group struct{ kind, name string }
	sums := map[group]admin.Concern{}
	for _, c := range slices.Concat(answers...) {
		if sum, known := sums[group{c.Kind, c.Name}]; known {
			sum.Count, sum.More = sum.Count+c.Count, sum.More || c.More
			c = sum
		}
		sums[group{c.Kind, c.Name}] = c
	}
	for _, c := range sums {
		switch c.Kind {
		case admin.CannotCommit:
			c.More = true // a worker that has not tried to write does not know
			s.add(c, "%s of %s cannot commit", counted(c, "shard", "shards"), c.Name)
		case admin.Unloadable:
			s.add(c, "%s of %s cannot be loaded", counted(c, "entity", "entities"), c.Name)
		case admin.LongErasure:
			s.add(c, "%s has %s", c.Name, counted(c, "unfinished erasure", "unfinished erasures"))
		default:
			s.add(c, "the worker %s is in trouble", c.Name)
		}
	}
}

func (s *survey) letters(ctx context.Context) *call.Error {
	for _, entry := range s.stored() {
		n, err := storage.CountDeadLetters(ctx, s.store, entry.Space)
		if err != nil {
			return s.readFailed(ctx, err)
		} else if n == 0 {
			continue
		}
		c := admin.Concern{Kind: admin.DeadLetters, Name: entry.Type.Name, Count: n}
		list, refusal := s.DeadLetters(ctx, admin.LetterFilter{Type: c.Name}, admin.Page{Limit: 1})
		if refusal != nil {
			return refusal
		}
		for _, latest := range list.DeadLetters {
			c.Detail = call.Clip(fmt.Sprintf("the latest, %s of %s: %s", latest.Method, latest.To.Type, latest.Cause.Detail))
		}
		s.add(c, "%s from %s", counted(c, "dead letter", "dead letters"), c.Name)
	}
	return nil
}

var whyWaiting = map[string]string{
	admin.Queued:   "for over " + tooLong.String() + ", behind an earlier message that is put off or running, or for a busy receiver",
	admin.Retrying: "the handler fails, or cannot run; the recent failures say why",
	admin.NoType:   "no live worker hosts the receiver",
	admin.NoMethod: "no live worker has the method",
}

// isStuck is false of a message that has not failed, and that may just be running or have been put off by its handler.
func (s *survey) isStuck(m storage.Waiting) bool {
	if m.Failures > 0 || m.Reason == admin.NoType || m.Reason == admin.NoMethod {
		return true
	}
	req := call.Request{Type: m.To.Type, Method: m.Method}
	if m.To.Service {
		req.Kind = call.Ask
	}
	return s.now.Sub(instant(max(m.Since, m.Retry))) > tooLong+s.OwnTimeout(&req)
}

// waiting looks at each sender's messages apart, so that one type's pile hides no other's.
func (s *survey) waiting(ctx context.Context) *call.Error {
	type group struct{ to, method, reason string }
	sums := map[group]admin.Concern{}
	for _, entry := range s.stored() {
		if typeIsPaused(s.v, entry.Type.Name) {
			continue
		}
		q := storage.WaitingQuery{
			Unpaused: true,
			Senders:  []storage.Sender{{Type: entry.Type.Name, Space: entry.Space, Horizon: horizon(entry)}}, Receivers: newReceivers(s.v), Now: s.now, Limit: waitingPage,
		}
		var found []storage.Waiting
		next := new(storage.WaitingPlace)
		for page := 0; page < waitingPages && next != nil; page++ {
			var more []storage.Waiting
			var err error
			q.After = *next
			if more, next, err = storage.WaitingMessages(ctx, s.store, q); err != nil {
				return s.readFailed(ctx, err)
			}
			found = append(found, more...)
		}
		for _, m := range found {
			since := instant(m.Since)
			if !s.isStuck(m) {
				continue
			}
			g := group{m.To.Type, m.Method, m.Reason}
			c := sums[g]
			if c.Count == 0 || since.Before(c.Since) {
				c.Since = since
			}
			c.Count, c.More = c.Count+1, c.More || next != nil
			sums[g] = c
		}
	}
	for g, c := range sums {
		c.Kind, c.Name, c.Detail = admin.WaitingMessages, g.to, whyWaiting[g.reason]
		s.add(c, "%s for %s of %s", counted(c, "message waits", "messages wait"), g.method, g.to)
	}
	return nil
}

func (s *survey) runs(ctx context.Context) *call.Error {
	for _, entry := range s.stored() {
		name, is := flow.Name(entry.Type.Name)
		if !is {
			continue
		}
		c := admin.Concern{Kind: admin.ParkedRuns, Name: name}
		parked, err := s.runsOf(entry, flow.Parked, admin.RunQuery{})
		if err == nil {
			c.Count, err = parked.Count(ctx)
		}
		if err != nil {
			if refusal := s.runsFailed(ctx, err); refusal.Code != call.CodeIndexBuilding {
				return refusal
			}
		} else if c.Count > 0 {
			s.add(c, "%s of the workflow %s", counted(c, "parked run", "parked runs"), name)
		}
	}
	return nil
}

func (s *survey) consumers(ctx context.Context) *call.Error {
	consumers, err := s.Consumers(ctx)
	for _, shown := range consumers {
		c := admin.Concern{Kind: admin.LaggingConsumer, Name: shown.Name, Count: shown.Behind, Detail: shown.Error}
		state := map[string]string{admin.ConsumerPaused: "is paused", admin.ConsumerLapsed: "has lapsed", admin.ConsumerFailing: "is failing"}[shown.Status]
		if state == "" && shown.Behind > 0 {
			if c.Since, err = s.untakenSince(ctx, shown); err != nil {
				break
			} else if !c.Since.IsZero() && s.now.Sub(c.Since) > tooLong {
				state = "lags"
			}
		}
		if state != "" && c.Count == 0 {
			s.add(c, "the consumer %s %s", c.Name, state)
		} else if state != "" {
			s.add(c, "the consumer %s %s, and is %s behind", c.Name, state, counted(c, "change", "changes"))
		}
	}
	return err
}

// untakenSince is the time of the oldest change that is kept for a consumer, or zero.
func (s *survey) untakenSince(ctx context.Context, consumer admin.Consumer) (oldest time.Time, _ *call.Error) {
	for _, typ := range consumer.Types {
		if entry := s.v.Catalog[typ]; entry != nil {
			at, err := storage.UntakenSince(ctx, s.store, entry.Space, consumer.Name)
			if err != nil {
				return oldest, s.readFailed(ctx, err)
			} else if at != 0 && (oldest.IsZero() || instant(at).Before(oldest)) {
				oldest = instant(at)
			}
		}
	}
	return oldest, nil
}

func (s *survey) indexes(ctx context.Context) *call.Error {
	indexes, err := s.Indexes(ctx, "")
	for _, x := range indexes {
		if x.Error != "" {
			s.add(admin.Concern{Kind: admin.FailingIndex, Name: x.Type, ID: x.FailedID, Count: 1, Detail: x.Error}, "the index %s of %s cannot be built", x.Name, x.Type)
		}
	}
	return err
}

func (s *survey) held(ctx context.Context) *call.Error {
	const limit = 100
	list, err := s.Held(ctx, "", limit)
	sums := map[string]admin.Concern{}
	for i, h := range list.Held {
		if s.now.Sub(h.Since) > tooLong {
			c := cmp.Or(sums[h.Type], admin.Concern{Kind: admin.LongHeld, Name: h.Type, ID: h.ID, Since: h.Since, Detail: "it waits for " + call.SenderName(h.WaitsFor.Type, h.WaitsFor.ID)})
			c.Count, c.More = c.Count+1, i == limit-1
			sums[h.Type] = c
		}
	}
	for _, c := range sums {
		s.add(c, "transactions hold %s of %s", counted(c, "entity", "entities"), c.Name)
	}
	return err
}
