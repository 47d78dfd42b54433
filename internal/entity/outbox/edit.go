package outbox

import "github.com/shardkeel/shardkeel/internal/storage/record"

// Edit is changes to a shard's messages that commit together. Once it is durable it is an Input.
type Edit struct {
	Ops []record.Op
	// Letters are the new dead letters, and LettersChanged says that any have come or gone.
	Letters        []*record.Message
	LettersChanged bool
	// Erased are the messages that an erasure has dropped.
	Erased []*record.Message
	// Ended has the status fields of the async commands that end.
	Ended []string

	// Cancelled are the messages that it marks so. Each is still claimed.
	Cancelled []*record.Message

	added     []*item
	removed   []record.Entry
	withdrawn []record.Entry
}

// Keep stores messages.
func (e *Edit) Keep(messages ...*record.Message) {
	for _, m := range messages {
		index := m.Index()
		e.Ops = append(e.Ops, record.Put(m.Field(), record.Line(m)), index)
		if m.HoldsName() {
			e.Ops = append(e.Ops, record.Put(record.NameField(m.From, m.Name), []byte(m.ID)))
		}
		if m.Queued() {
			e.added = append(e.added, &item{entry: record.Entry(index.Name), message: m})
		} else if m.Died != 0 {
			e.Letters, e.LettersChanged = append(e.Letters, m), true
		}
	}
}

// DropLetter removes a dead letter.
func (e *Edit) DropLetter(field string) {
	e.Ops, e.LettersChanged = append(e.Ops, record.Delete(field), record.Unschedule(field)), true
}

// Release moves a delayed message that has fallen due to the queue. The message itself is not touched.
func (e *Edit) Release(entry record.Entry) {
	e.Ops = append(e.Ops, record.Unschedule(entry.Delayed()), record.Append(entry))
	e.added = append(e.added, &item{entry: entry})
}

func (e *Edit) dequeue(entry record.Entry) {
	e.Ops, e.removed = append(e.Ops, record.Dequeue(entry)), append(e.removed, entry)
}

// Matters reports whether the outbox needs the edit as an input.
func (e *Edit) Matters() bool {
	return len(e.added)+len(e.removed)+len(e.withdrawn)+len(e.Cancelled) > 0
}

func (e *Edit) apply(o *Outbox) {
	for _, entry := range e.removed {
		o.count(entry, -1)
	}
	for _, entry := range e.withdrawn {
		if o.claims[entry.ID()].queued {
			o.count(entry, -1)
		}
		delete(o.claims, entry.ID())
	}
	for _, it := range e.added {
		if c := o.claims[it.entry.ID()]; c != nil && !it.entry.Done() {
			c.queued = true
		}
		o.count(it.entry, 1)
		o.add(it)
	}
	for _, m := range e.Cancelled {
		o.noteCancelled(m.Entry())
	}
}
