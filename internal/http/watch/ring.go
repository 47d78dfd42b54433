package watch

import (
	"slices"

	"github.com/shardkeel/shardkeel/internal/http/budget"
)

// A ring holds an unbroken run of an entity's latest events, ready to be written.
type ring struct {
	// cursors[i] is the cursor before frames[i], and the last is the one after them all.
	cursors []string
	frames  [][]byte
	// places has the place of each cursor, counted from the ring's start, so
	// that dropping the oldest moves no other.
	places  map[string]int
	dropped int
	bytes   int
}

func newRing(cursor string) *ring {
	return &ring{cursors: []string{cursor}, places: map[string]int{cursor: 0}}
}

func (r *ring) head() string { return r.cursors[len(r.frames)] }

func (r *ring) push(id string, frame []byte) {
	r.cursors, r.frames = append(r.cursors, id), append(r.frames, frame)
	r.places[id] = r.dropped + len(r.frames)
	r.bytes += len(frame)
}

func (r *ring) dropOldest() {
	delete(r.places, r.cursors[0])
	r.bytes -= len(r.frames[0])
	r.cursors[0], r.frames[0] = "", nil
	r.cursors, r.frames = r.cursors[1:], r.frames[1:]
	r.dropped++
}

// after returns the frames that follow cursor and the cursor after them, or
// false if the ring lacks it. A viewer that stalls keeps them after the ring has
// dropped them, so they are as few as cost nothing, or else just one.
func (r *ring) after(cursor string) (frames [][]byte, next string, ok bool) {
	place, ok := r.places[cursor]
	if !ok {
		return nil, cursor, false
	}
	from := place - r.dropped
	to := from
	for size := 0; to < len(r.frames) && (to == from || size+len(r.frames[to]) <= budget.Free); to++ {
		size += len(r.frames[to])
	}
	return slices.Clone(r.frames[from:to]), r.cursors[to], true
}
