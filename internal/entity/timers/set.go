// Package timers holds an entity's timers, and a shard's watch over its schedule.
// Both are state machines with no lock, goroutine or clock.
package timers

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

const (
	// A page takes no more timers at either of these. A change rewrites one page, so it
	// costs the same however many timers the entity has.
	pageTimers = 8
	pageBytes  = 4 << 10
)

// Change sets a timer, or cancels it where that is nil.
type Change struct {
	Name  string        `json:"name"`
	Timer *record.Timer `json:"timer,omitempty"`
}

// Set is an entity's timers. The zero value has none. The timers in it are never changed.
type Set struct {
	// pages are as they are stored. The first is in the entity's meta field.
	pages  [][]*record.Timer
	pageOf map[string]int // by name
	// order has them all, the next to run first.
	order  []*record.Timer
	bytes  int
	serial uint64
	// dirty has the pages that differ from what is stored, and no page before roomy has room.
	dirty []int
	roomy int
}

// Load returns the set that is stored in some pages. One that is overfull is spread over others at the next Step.
func Load(pages [][]*record.Timer) Set {
	s := Set{pages: make([][]*record.Timer, len(pages))}
	var homeless []*record.Timer
	for n, page := range pages {
		for _, t := range page {
			if s.fits(n, t) {
				s.place(n, t)
			} else {
				homeless, s.dirty = append(homeless, t), append(s.dirty, n)
			}
			s.order, s.serial = append(s.order, t), max(s.serial, t.Serial)
		}
	}
	for _, t := range homeless {
		s.house(t)
	}
	slices.SortStableFunc(s.order, compare)
	return s
}

func compare(a, b *record.Timer) int {
	return cmp.Or(cmp.Compare(a.Next(), b.Next()), cmp.Compare(a.Serial, b.Serial))
}

func (s *Set) fits(page int, t *record.Timer) bool {
	bytes := t.Bytes()
	for _, other := range s.pages[page] {
		bytes += other.Bytes()
	}
	return len(s.pages[page]) == 0 || len(s.pages[page]) < pageTimers && bytes <= pageBytes
}

func (s *Set) place(page int, t *record.Timer) {
	if s.pageOf == nil {
		s.pageOf = map[string]int{}
	}
	s.pages[page], s.pageOf[t.Name] = append(s.pages[page], t), page
	s.bytes += t.Bytes()
}

// house puts a timer in the first page that has room.
func (s *Set) house(t *record.Timer) {
	for s.roomy < len(s.pages) && !s.fits(s.roomy, t) {
		s.roomy++
	}
	if s.roomy == len(s.pages) {
		s.pages = append(s.pages, nil)
	}
	s.place(s.roomy, t)
	s.dirty = append(s.dirty, s.roomy)
}

func (s *Set) remove(t *record.Timer) {
	page := s.pageOf[t.Name]
	delete(s.pageOf, t.Name)
	s.pages[page] = slices.DeleteFunc(s.pages[page], func(other *record.Timer) bool { return other == t })
	s.bytes, s.roomy, s.dirty = s.bytes-t.Bytes(), min(s.roomy, page), append(s.dirty, page)
	first, _ := slices.BinarySearchFunc(s.order, t, compare)
	if at := first + slices.Index(s.order[first:], t); at == 0 {
		s.order[0], s.order = nil, s.order[1:]
	} else {
		s.order = slices.Delete(s.order, at, at+1)
	}
}

// Get returns the timer of a name, or nil.
func (s *Set) Get(name string) *record.Timer {
	if page, set := s.pageOf[name]; set {
		return s.pages[page][slices.IndexFunc(s.pages[page], func(t *record.Timer) bool { return t.Name == name })]
	}
	return nil
}

// Next is when the first timer should run, or zero.
func (s *Set) Next() int64 {
	if len(s.order) == 0 {
		return 0
	}
	return s.order[0].Next()
}

// Due returns the timer that has waited longest, if one is due before the entity's
// end, which is zero for never. At that end a tick that awaits a retry gets its last one at once.
func (s *Set) Due(now time.Time, end int64) *record.Timer {
	expired := end != 0 && end <= now.UnixMilli()
	for _, t := range s.order {
		switch {
		case expired && t.Due < end, !expired && t.Next() <= now.UnixMilli():
			return t
		case !expired:
			return nil
		}
	}
	return nil
}

// Ticking returns the timer whose tick has a message id and is due, or nil.
func (s *Set) Ticking(now time.Time, id string) *record.Timer {
	for _, t := range s.order {
		if t.Due <= now.UnixMilli() && t.TickID(t.Due) == id {
			return t
		}
	}
	return nil
}

// Size is how much a set holds.
type Size struct {
	Timers, Bytes int
	// Grown says that changes add timers, or input.
	Grown bool
}

// After returns the size that some changes would give the set.
func (s *Set) After(changes []Change) Size {
	size, input := Size{Timers: len(s.order), Bytes: s.bytes}, 0
	count := func(t *record.Timer, n int) {
		if t != nil {
			size.Timers, size.Bytes, input = size.Timers+n, size.Bytes+n*t.Bytes(), input+n*inputBytes(t)
		}
	}
	for _, c := range lastOfEach(changes) {
		count(s.Get(c.Name), -1)
		count(c.Timer, 1)
	}
	size.Grown = size.Timers > len(s.order) || input > 0
	return size
}

func inputBytes(t *record.Timer) int {
	if t.Then != nil {
		return max(len(t.Input), len(t.Then.Input)) // the two are stored together only until the tick
	}
	return len(t.Input)
}

// lastOfEach drops the changes that a later one of the same name overrides.
func lastOfEach(changes []Change) (kept []Change) {
	if len(changes) < 2 {
		return changes
	}
	last := make(map[string]int, len(changes))
	for i, c := range changes {
		last[c.Name] = i
	}
	for i, c := range changes {
		if last[c.Name] == i {
			kept = append(kept, c)
		}
	}
	return kept
}

// Step makes changes to the timers of an entity. It returns what stores the pages beside the
// first, and puts that one and their count in meta. It reports whether meta has changed.
func (s *Set) Step(id string, changes []Change, meta *record.Meta) (ops []record.Op, metaChanged bool) {
	for _, c := range lastOfEach(changes) {
		old := s.Get(c.Name)
		if old == c.Timer {
			continue
		}
		if old != nil {
			s.remove(old)
		}
		if c.Timer != nil {
			s.add(*c.Timer)
		}
	}
	slices.Sort(s.dirty)
	for _, n := range slices.Compact(s.dirty) {
		switch {
		case n == 0:
			metaChanged = true
		case len(s.pages[n]) == 0:
			ops = append(ops, record.Delete(record.PageField(id, n)))
		default:
			ops = append(ops, record.Put(record.PageField(id, n), record.EncodeTimers(s.pages[n])))
		}
	}
	for len(s.pages) > 0 && len(s.pages[len(s.pages)-1]) == 0 {
		s.pages = s.pages[:len(s.pages)-1]
	}
	s.dirty, s.roomy = nil, min(s.roomy, len(s.pages))
	stored := meta.Pages
	meta.Timers, meta.Pages = nil, max(len(s.pages)-1, 0)
	if len(s.pages) > 0 {
		meta.Timers = s.pages[0]
	} else {
		*s = Set{}
	}
	return ops, metaChanged || meta.Pages != stored
}

func (s *Set) add(t record.Timer) {
	if len(s.order) > 0 {
		s.serial++
	}
	if t.Serial != s.serial || t.Bytes() == 1 {
		t.Serial = s.serial
		t = *t.Seal()
	}
	at := sort.Search(len(s.order), func(i int) bool { return compare(s.order[i], &t) > 0 })
	s.order = slices.Insert(s.order, at, &t)
	s.house(&t)
}

// Bytes is the stored size of the timers.
func (s *Set) Bytes() int { return s.bytes }

// Check returns an invariant that does not hold, or nil.
func (s *Set) Check() error {
	count, bytes := 0, 0
	for n, page := range s.pages {
		for _, t := range page {
			count, bytes = count+1, bytes+t.Bytes()
			if at, known := s.pageOf[t.Name]; !known || at != n {
				return fmt.Errorf("the timer %q is in page %d, and is not known to be", t.Name, n)
			}
		}
		if len(page) > pageTimers {
			return fmt.Errorf("page %d has %d timers", n, len(page))
		}
	}
	if count != len(s.order) || count != len(s.pageOf) || bytes != s.bytes || !slices.IsSortedFunc(s.order, compare) {
		return fmt.Errorf("the pages have %d timers of %d bytes, and the order has %d of %d or is not sorted", count, bytes, len(s.order), s.bytes)
	}
	return nil
}
