package entity

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/entity/table"
	"github.com/shardkeel/shardkeel/internal/entity/timers"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// meta is an entity's record.Meta, with all its timers.
type meta struct {
	record.Meta
	timers timers.Set
	// bytes is about what it takes in Redis, and zero if nothing is stored.
	bytes int

	// unread is the stored value until a turn decodes it, since the committer must not wait for that.
	unread []byte
	// owed is what its next command removes of expired rows.
	owed table.Debt
	// outdated says that what is stored has an expiry which no longer holds.
	outdated bool
	// carried are the effects of an absent entity's start hook, which wait for its first command.
	carried *Effects
}

// noMeta is that of every entity that has none.
var noMeta = new(meta)

// setMeta is called under the shard's lock.
func (s *Shard) setMeta(e *entity, to *meta) {
	if !e.passive {
		s.count(0, to.bytes-e.meta.bytes)
	}
	e.meta = to
}

func (x *meta) measure() {
	const header = 64
	x.bytes = x.timers.Bytes()
	if x.Erasure != nil || x.Expires != 0 || x.Log != (record.Log{}) || x.Asked != (record.Asked{}) {
		x.bytes += header
	}
	x.bytes += 2 * header * len(x.Tables)
	for _, entry := range x.Entries {
		x.bytes += len(entry)
	}
}

// readMeta decodes what was loaded, and reads the entity's other pages of timers.
func (s *Shard) readMeta(e *entity, m *message) *call.Error {
	if e.meta.unread == nil {
		return nil
	}
	stored, err := record.DecodeMeta(e.meta.unread)
	pages := [][]*record.Timer{stored.Timers}
	values, refusal := s.readAllInTurn(m, stored.PageFields(e.id))
	if refusal != nil {
		return refusal
	}
	for _, value := range values {
		page, damage := record.DecodeTimers(value)
		pages, err = append(pages, page), cmp.Or(err, damage)
	}
	read := &meta{Meta: underTTL(stored, s.typ.TTL), timers: timers.Load(pages)}
	read.outdated = read.Expires != stored.Expires
	read.measure()
	read.bytes = max(read.bytes, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.rt.Log.Error("a stored entity cannot be read", "type", s.typ.Name, "id", e.id, "error", err)
		s.noteUnloadable(e.id, err.Error())
		// What is known of it still lets a delete remove its other fields.
		s.setMeta(e, &meta{Meta: stored, unread: e.meta.unread, bytes: e.meta.bytes})
		return errDamaged
	}
	s.setMeta(e, read)
	return nil
}

// readInTurn reads fields behind the fence, and gives up the dispatcher's slot meanwhile.
func (s *Shard) readInTurn(m *message, fields []string) (values [][]byte, refusal *call.Error) {
	ctx, cancel := context.WithDeadline(s.ctx, m.deadline)
	defer cancel()
	if dispatch.Wait(dispatch.Into(ctx, m.slot), func() { values, refusal = s.ledger.await(ctx, fields) }) != nil {
		return nil, errWorkerBusy
	}
	if refusal == nil && m.durable() {
		s.restartClock(m, time.Now())
	}
	return values, refusal
}

// readAllInTurn is readInTurn for any number of fields, which are then not of one moment.
func (s *Shard) readAllInTurn(m *message, fields []string) (all [][]byte, _ *call.Error) {
	for some := range slices.Chunk(fields, storage.MaxGet) {
		values, err := s.readInTurn(m, some)
		if err != nil {
			return nil, err
		}
		all = append(all, values...)
	}
	return all, nil
}

// underTTL returns x as the type's TTL of today has it. A deploy can put an expiry off
// or lift it, and never brings it forward, since that would delete what was promised longer.
func underTTL(x record.Meta, ttl time.Duration) record.Meta {
	if x.Used != 0 && ttl == 0 {
		x.Expires, x.Used = 0, 0
	} else if x.Used != 0 {
		x.Expires = max(x.Expires, x.Used+ttl.Milliseconds())
	}
	return x
}

// expired reports whether the entity's time is up.
func (x *meta) expired(now time.Time) bool { return x.Expires != 0 && x.Expires <= now.UnixMilli() }

func (x *meta) dueTimer(now time.Time) *record.Timer { return x.timers.Due(now, x.Expires) }

// wake is when the entity next needs a turn of its own, or zero for never.
func (x *meta) wake() int64 {
	return record.Sooner(record.Sooner(x.Expires, x.RowsExpire()), x.timers.Next())
}

func (x *meta) store(field string) record.Op {
	if value := x.Encode(); value != nil {
		return record.Put(field, value)
	}
	return record.Delete(field)
}

func (x *meta) schedule(field string) record.Op {
	if at := x.wake(); at != 0 {
		return record.Schedule(field, at)
	}
	return record.Unschedule(field)
}

// countRequests keeps the count of open requests, and marks each new one as this entity's.
// An entity that waits for nothing stores nothing.
func (x *meta) countRequests(fx *Effects) {
	asked := &x.Asked
	for _, m := range fx.Sends {
		if m.ReplyTo != "" && m.Life == "" {
			asked.Life, asked.Open = cmp.Or(asked.Life, m.ID), asked.Open+1
			m.Life = asked.Life
		}
	}
	if fx.Replied {
		asked.Open--
	}
	if asked.Open <= 0 {
		*asked = record.Asked{}
	}
}
