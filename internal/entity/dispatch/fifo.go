package dispatch

import "time"

// entry is a task that has not begun, or else a slot whose wait is over.
type entry struct {
	task    Task
	resumer *Slot
	since   time.Duration
}

// fifo is a ring that grows on demand, so that a long limit costs nothing unused.
type fifo struct {
	ring      []entry // its length is a power of two
	head, len int
}

// An empty ring longer than this is let go: a burst should not hold memory for good.
const keptEntries = 1024

func (q *fifo) at(i int) *entry { return &q.ring[(q.head+i)&(len(q.ring)-1)] }

func (q *fifo) push(e entry) {
	if q.len == len(q.ring) {
		grown := make([]entry, max(8, 2*q.len))
		for i := range q.len {
			grown[i] = *q.at(i)
		}
		q.ring, q.head = grown, 0
	}
	*q.at(q.len) = e
	q.len++
}

func (q *fifo) pop() entry {
	e := *q.at(0)
	*q.at(0) = entry{}
	q.head, q.len = (q.head+1)&(len(q.ring)-1), q.len-1
	if q.len == 0 && len(q.ring) > keptEntries {
		*q = fifo{}
	}
	return e
}

// remove takes out the entry of a resumer, which must be there.
func (q *fifo) remove(s *Slot) {
	i := 0
	for q.at(i).resumer != s {
		i++
	}
	for ; i > 0; i-- {
		*q.at(i) = *q.at(i - 1)
	}
	q.pop()
}
