package placement

import "container/heap"

// queue keeps the first of some seats at hand while their counts change.
type queue struct {
	seats  []*seat
	before func(a, b *seat) bool
}

// newQueue takes over seats. The order must be total, or a plan would depend on
// the order of the hosts.
func newQueue(seats []*seat, before func(a, b *seat) bool) *queue {
	q := &queue{seats: seats, before: before}
	heap.Init(q)
	return q
}

// shift adds delta to the first seat's count, and returns that seat.
func (q *queue) shift(delta int) *seat {
	first := q.seats[0]
	first.count += delta
	heap.Fix(q, 0)
	return first
}

func (q *queue) Len() int           { return len(q.seats) }
func (q *queue) Less(i, j int) bool { return q.before(q.seats[i], q.seats[j]) }
func (q *queue) Swap(i, j int)      { q.seats[i], q.seats[j] = q.seats[j], q.seats[i] }
func (q *queue) Push(s any)         { q.seats = append(q.seats, s.(*seat)) }

func (q *queue) Pop() any {
	last := q.seats[len(q.seats)-1]
	q.seats = q.seats[:len(q.seats)-1]
	return last
}
