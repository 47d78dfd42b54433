package storage

import (
	"cmp"
	"context"
	"slices"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// One read takes fields of about readBytes. The size of an entity's timers is not known
// beforehand, and a send has about as much again beside its input.
const (
	readBytes   = 1 << 20
	timersBytes = 16 << 10
	sendBytes   = 4 << 10
)

func (w *waitingWalk) address(id string) record.Address {
	return record.Address{Type: w.sender.Type, ID: id, Singleton: w.sender.Space.Shape == record.Singleton}
}

// examine makes a lead of a name. It has no field if the name alone shows that it has nothing to list.
func (w *waitingWalk) examine(b bookmark) lead {
	l := lead{bookmark: b}
	switch kind, id, _ := record.SplitField(l.name); {
	case l.score == 0:
		l.entry = record.Entry(l.name)
	case kind == record.KindDelayed:
		l.entry = record.DelayedEntry(l.name)
	case kind == record.KindMeta && w.mayMatch(w.address(id), w.address(id)):
		l.field = l.name
	}
	if l.entry != "" && w.mayMatch(w.address(l.entry.From()), l.entry.To()) {
		l.field = l.entry.Field()
	}
	return l
}

func (w *waitingWalk) mayMatch(from, to record.Address) bool {
	f := w.Filter
	matches := func(a record.Address) bool { return (f.Type == "" || f.Type == a.Type) && (f.ID == "" || f.ID == a.ID) }
	if !matches(from) && !matches(to) || w.Unpaused && w.Receivers.Paused(to) {
		return false
	}
	// A transaction may lack another type than its receiver's, so nothing is known not to match that reason.
	return f.Reason == "" || f.Reason == admin.NoType || w.Receivers.Obstacle(to, "") != admin.NoType
}

// read finds the messages of the first few leads, and returns how many leads that was.
func (w *waitingWalk) read(ctx context.Context, leads []lead) (n int, _ error) {
	var wanted []*lead
	var fields []string
	for bytes := 0; n < len(leads) && bytes < readBytes; n++ {
		l := &leads[n]
		if l.field == "" {
			continue
		}
		wanted, fields = append(wanted, l), append(fields, l.field)
		if l.entry == "" {
			bytes += timersBytes
		} else {
			bytes += sendBytes + l.entry.Bytes()
		}
	}
	if len(wanted) == 0 {
		return n, nil
	}
	reads, err := w.peek(ctx, []Look{{Shard: w.shard(w.at.Shard), Gets: [][]string{fields}}})
	if err != nil {
		return 0, err
	}
	var sends []*lead
	for i, value := range reads[0].Got[0].Values {
		switch l := wanted[i]; {
		case value == nil: // it has run meanwhile
		case l.entry != "":
			l.found = w.send(l.entry, value)
			sends = append(sends, l)
		default:
			l.found, err = w.ticks(ctx, l, value)
			if err != nil {
				return 0, err
			}
		}
		// The pages of an entity's timers can be large.
		if wanted[i].entry == "" && w.work >= pageWork {
			n = 1 + slices.IndexFunc(leads, func(l lead) bool { return l.name == wanted[i].name })
			break
		}
	}
	return n, w.readReceipts(ctx, sends)
}

// explain gives a message its reason. tried says that it has been put off without a failure.
func (w *waitingWalk) explain(m Waiting, tried bool) Waiting {
	m.Paused = m.Paused || w.Receivers.Paused(m.From) || w.Receivers.Paused(m.To)
	if m.Reason = m.stepObstacle; m.Method != call.Transact.Method() {
		m.Reason = w.Receivers.Obstacle(m.To, m.Method)
	}
	if m.Reason == "" || m.Reason == admin.NoMethod && m.Method == "" {
		m.Reason = admin.Queued
		if tried || m.Failures > 0 {
			m.Reason = admin.Retrying
		}
	}
	return m
}

func (w *waitingWalk) stepObstacle(steps []call.Step) (first string) {
	for _, step := range steps {
		obstacle := w.Receivers.StepObstacle(record.Address{Type: step.Name(), Singleton: step.Singleton != ""}, step.Method)
		if first == "" || obstacle == admin.NoType {
			first = obstacle
		}
	}
	return first
}

func (w *waitingWalk) send(e record.Entry, value []byte) []Waiting {
	found := Waiting{From: w.address(e.From()), To: e.To(), Target: e.ID(), MessageID: e.ID(), Since: int64(e.Place() / 1000)}
	if m, err := record.DecodeMessage(value); err == nil {
		if m.Done {
			return nil
		}
		found.MessageID, found.Method, found.Since, found.Failures = m.MessageID(), m.Method, m.Since(), m.Failures
		steps := m.Steps()
		found.Retry, found.stepObstacle = m.Retry, w.stepObstacle(steps)
		found.Paused = slices.ContainsFunc(steps, func(step call.Step) bool { return w.Receivers.Paused(record.Address{Type: step.Name()}) })
	}
	return []Waiting{w.explain(found, found.Retry != 0)}
}

// readReceipts asks the receivers' shards what has become of some sends. An entity counts a send's failures there.
func (w *waitingWalk) readReceipts(ctx context.Context, sends []*lead) error {
	var looks []Look
	var asked []*lead
	for _, l := range sends {
		to := l.entry.To()
		if space := w.Receivers.Space(to); space != nil && l.found != nil {
			shard := w.store.ShardKey(space.Prefix, record.ShardOf(to.ID, len(space.Shards)))
			looks, asked = append(looks, Look{Shard: shard, Gets: [][]string{{record.ReceiptField(to.ID, l.entry.ID())}}}), append(asked, l)
		}
	}
	reads, err := w.peek(ctx, looks)
	if err != nil {
		return err
	}
	for i, l := range asked {
		switch receipt, absent := record.DecodeAnswer(reads[i].Got[0].Values[0]); {
		case absent != nil:
		case receipt.Status != 0: // it has had its last run, and its sender is yet to hear so
			l.found = nil
		default:
			l.found[0].Failures = receipt.Failures
			l.found[0] = w.explain(l.found[0], false)
		}
	}
	return nil
}

// ticks returns an entity's ticks that are due, by the names of their timers.
func (w *waitingWalk) ticks(ctx context.Context, l *lead, value []byte) (found []Waiting, _ error) {
	_, id, _ := record.SplitField(l.name)
	self, now := w.address(id), w.Now.UnixMilli()
	meta, damage := record.DecodeMeta(value)
	if meta.Pages > 0 {
		reads, err := w.peek(ctx, []Look{{Shard: w.shard(w.at.Shard), Gets: pagesOf(id, &meta)}})
		if err != nil {
			return nil, err
		}
		damage = cmp.Or(damage, addPages(&meta, reads[0]))
	}
	if damage != nil { // one row stands for the timers that cannot be told apart
		found = append(found, w.explain(Waiting{From: self, To: self, Tick: true, Since: min(l.score, now)}, true))
	}
	for _, t := range meta.Timers {
		if t.Due > now || meta.Expires != 0 && t.Due >= meta.Expires {
			continue
		}
		tick := t.TickID(t.Due)
		m := Waiting{From: self, To: self, Target: tick, MessageID: tick, Method: t.Method, Tick: true, Timer: t.Name, Since: t.Due, Failures: t.Failures, Retry: t.Retry}
		// An entity that cannot be loaded is put off as a whole, and its timers stay as they are.
		found = append(found, w.explain(m, t.Retry != 0 || l.score > now))
	}
	slices.SortFunc(found, func(a, b Waiting) int { return cmp.Compare(a.Timer, b.Timer) })
	return found, nil
}
