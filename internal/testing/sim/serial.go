package sim

import (
	"slices"
	"strings"
)

// This file checks that a scene's history is strictly serializable. Each run names the state that it began from,
// so the order of every entity's states is known. One order of all operations then exists exactly if there is no cycle among
// these edges: from the maker of a state to those that saw it, from those to the one that replaced it, and from one that
// has ended to one that begins later. All of it runs under the world's lock.

// operation is a transaction, a single call, or any other turn.
type operation struct {
	name string
	// began and ended are ticks. Each is zero where it is not known.
	began, ended int
	// reads has what its views have shown. What its commands have seen is in their runs.
	reads []version
}

// version is a state of an entity, by the number of its run.
type version struct {
	at     address
	number int
}

// tick orders the beginnings and ends of operations, many of which share an instant of the fake clock.
func (w *world) tick() int {
	w.ticks++
	return w.ticks
}

type edge struct {
	to  *operation
	why string
}

// history is operations, and which must come before which.
type history struct {
	operations []*operation
	edges      map[*operation][]edge
}

// checkSerializable judges a scene whose transactions have all been applied or dropped.
func (s *scene) checkSerializable() {
	h := s.history()
	s.result.Counts["operations found serializable"] += len(h.operations)
	if cycle := h.cycle(); cycle != nil {
		s.blame(Serializable, "there is a cycle: %s", strings.Join(cycle, ", "))
	}
}

// history has all that concerns the entities of the scene's transactions. Other scenes take turns at the singleton too.
func (s *scene) history() *history {
	h := &history{edges: map[*operation][]edge{}}
	concerned, saw := map[address]bool{}, map[*operation][]version{}
	for _, t := range s.transactions {
		for _, p := range t.steps {
			concerned[p.at] = true
		}
		if t.acknowledged || slices.ContainsFunc(t.steps, func(p *step) bool { return p.effect() != 0 }) {
			h.operations = append(h.operations, &t.operation)
		}
	}
	for _, o := range s.views {
		if concerned[o.reads[0].at] {
			h.operations = append(h.operations, o)
		}
	}
	maker, replacer := map[version]*operation{}, map[version]*operation{}
	for _, r := range s.runs[s.firstRun:] {
		j := r.job
		if !r.committed || !concerned[j.to] {
			continue
		}
		o := &operation{name: j.String(), began: j.began, ended: j.ended}
		if j.partOf != nil {
			o = &j.partOf.operation
		} else {
			h.operations = append(h.operations, o)
		}
		maker[version{j.to, r.number}] = o
		if base := (version{j.to, r.base}); r.base != 0 { // one absence cannot be told from another
			saw[o], replacer[base] = append(saw[o], base), o
		}
	}
	for _, o := range h.operations {
		for _, v := range slices.Concat(o.reads, saw[o]) {
			h.link(maker[v], o, "made the state of "+v.at.String()+" seen by")
			h.link(o, replacer[v], "saw a state of "+v.at.String()+" replaced by")
		}
		for _, later := range h.operations {
			if o.ended != 0 && o.ended < later.began {
				h.link(o, later, "ended before")
			}
		}
	}
	return h
}

func (h *history) link(from, to *operation, why string) {
	if from != nil && to != nil && from != to {
		h.edges[from] = append(h.edges[from], edge{to, why})
	}
}

// cycle describes the edges of one, or returns nil.
func (h *history) cycle() []string {
	var path []string
	place, cleared := map[*operation]int{}, map[*operation]bool{}
	var search func(o *operation) []string
	search = func(o *operation) []string {
		if cleared[o] {
			return nil
		} else if at, onPath := place[o]; onPath {
			return path[at:]
		}
		place[o] = len(path)
		for _, e := range h.edges[o] {
			path = append(path[:place[o]], o.name+" "+e.why+" "+e.to.name)
			if found := search(e.to); found != nil {
				return found
			}
		}
		cleared[o] = true
		return nil
	}
	for _, o := range h.operations {
		if found := search(o); found != nil {
			return found
		}
	}
	return nil
}
