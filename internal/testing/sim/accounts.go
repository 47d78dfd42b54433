package sim

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// accounts is the type that has tables and indexes. Each process declares it anew, with the indexes of its own code.
const accounts = "account"

// accountState names its revision, and has what the indexes are made from.
type accountState struct {
	Revision int `json:"revision"`
	// Quiet lets turns change only rows. The headTable then has the number of a later revision.
	Quiet bool    `json:"quiet"`
	Tags  []int64 `json:"tags"`
	Size  int64   `json:"size"`
}

// order is a command to an account. Its seed fixes what it reads and writes.
type order struct {
	// Line, if set, is the number of its posting, and is appended to the ledger.
	Line int    `json:"line"`
	Seed uint64 `json:"seed"`
	// Bulk is how many more rows it puts.
	Bulk int    `json:"bulk,omitempty"`
	Ends ending `json:"ends,omitempty"`
}

// ending is what a command does once it has made its changes.
type ending int

const (
	keeps ending = iota
	refuses
	breaks
	clears
	deletes
	expires
)

// The tables. Only a posting writes to the first, and only by appending. The last has a RowTTL.
const (
	ledgerTable = iota
	notesTable
	recentTable

	rowTTL = 1500 * time.Millisecond
)

// headTable has at most one row, under the key zero. It has no model.
const headTable = "head"

var tableNames = [...]string{"ledger", "notes", "recent"}

// teller is one process's handlers of accounts.
type teller struct {
	*process
	typ    *sk.Type[string, accountState]
	tables [len(tableNames)]*sk.TableType[int64, int]
	head   *sk.TableType[int64, int]
}

func (p *process) registerAccounts(app *sk.App) {
	typ := sk.Entity[string, accountState](accounts, sk.Domain("sim"), sk.Deletable())
	h := &teller{process: p, typ: typ, head: sk.Table[int64, int](typ, headTable)}
	for n, name := range tableNames {
		var options []sk.TableOption
		if n == recentTable {
			options = append(options, sk.RowTTL(rowTTL))
		}
		h.tables[n] = sk.Table[int64, int](typ, name, options...)
	}
	for _, x := range codes[p.code] {
		sk.Index(typ, x.name, func(_ string, s *accountState) []indexEntry { return x.entries(s) }, sk.IndexVersion(x.version))
	}
	sk.Command[order, int](typ, "post", sk.Public).Handle(app, h.post)
	sk.Query[order, int](typ, "audit", sk.Public).Handle(app, h.audit)
	typ.OnStart(app, h.hook)
	typ.OnStop(app, h.hook)
}

// open begins a turn on a copy of the revision that it finds.
func (h *teller) open(t *sk.Turn, s *accountState, seed uint64) *sitting {
	w := h.world
	w.pass(h.alive, func() bool { return h.paused == 0 })
	next, number := new(revision), s.Revision
	if s.Quiet {
		later, _ := h.head.Get(t, 0)
		number = max(number, later)
	}
	w.locked(func() { next.base = w.revisions[number] })
	if next.base != nil {
		next.tables, next.expires = next.base.tables, next.base.expires
	}
	for n, model := range next.tables {
		next.tables[n].rows = model.liveAt(t.Now())
	}
	return &sitting{h, t, rand.New(rand.NewPCG(seed, 0)), next}
}

// close numbers the turn's revision, and writes that to the state or to the headTable.
func (s *sitting) close(state *accountState) int {
	w, r := s.world, s.next
	w.locked(func() { r.number, w.revisions = len(w.revisions), append(w.revisions, r) })
	if state.Quiet && s.IntN(2) == 0 {
		s.head.Put(s.turn, 0, r.number)
	} else {
		s.change(state)
	}
	r.state = *state
	return r.number
}

func (s *sitting) change(state *accountState) {
	if state.Revision == 0 {
		state.Quiet = s.IntN(2) == 0
	}
	state.Revision = s.next.number
	if s.IntN(2) == 0 {
		state.Size = s.Int64N(indexKeys)
	}
	if s.IntN(2) == 0 {
		state.Tags = make([]int64, s.IntN(4))
		for i := range state.Tags {
			state.Tags[i] = s.Int64N(indexKeys)
		}
	}
}

func (h *teller) post(t *sk.Turn, state *accountState, o order) (int, error) {
	s := h.open(t, state, o.Seed)
	s.next.order = o
	s.append(ledgerTable, o.Line)
	for range o.Bulk {
		s.append(notesTable, o.Line)
	}
	for range s.IntN(6) {
		oneOf(s.Rand, s.write, s.write, s.read)()
	}
	number := s.close(state)
	switch o.Ends {
	case keeps:
	case refuses:
		return 0, sk.Reject(409, rejection, "")
	case breaks:
		return 0, errFailing
	case clears:
		s.clear(notesTable)
	case deletes:
		t.Delete()
	case expires:
		at := t.Now().Add(time.Second)
		t.ExpireAt(at)
		s.next.expires = record.Millis(at)
	}
	return number, nil
}

// audit reads the whole ledger and some of the rest. It returns the number of the revision that it has seen.
func (h *teller) audit(t *sk.Turn, state *accountState, o order) (int, error) {
	s := h.open(t, state, o.Seed)
	s.scan(ledgerTable, sk.Range[int64]{})
	s.read()
	s.read()
	if s.next.base == nil {
		return 0, nil
	}
	return s.next.base.number, nil
}

// hook changes the state and the rows at one start or stop in three.
func (h *teller) hook(t *sk.Turn, state *accountState) error {
	if s := h.open(t, state, uint64(h.world.roll(0, time.Hour))); s.IntN(3) == 0 {
		if s.IntN(2) == 0 {
			s.write()
		}
		s.close(state)
	}
	return nil
}

// sitting is one turn. It does the same to the tables and to their model, and compares all that it reads.
type sitting struct {
	*teller
	turn *sk.Turn
	*rand.Rand
	next *revision
}

// key is one of a few, so that writes meet. Some are negative.
func (s *sitting) key() int64 { return s.Int64N(12) - 3 }

func (s *sitting) write() {
	n, k, value := oneOf(s.Rand, notesTable, notesTable, recentTable), s.key(), s.IntN(3)
	switch choice := s.IntN(12); {
	case choice < 4:
		s.tables[n].Put(s.turn, k, value)
		s.next.tables[n].put(k, row{value, s.usualExpiry(n)})
	case choice < 7:
		at := s.turn.Now().Add(between(s.Rand, -time.Second, 3*time.Second))
		s.tables[n].PutUntil(s.turn, k, value, at)
		s.next.tables[n].put(k, row{value, record.Millis(at)})
	case choice < 9:
		s.append(n, value)
	case choice < 11:
		s.tables[n].Delete(s.turn, k)
		delete(s.next.tables[n].rows, k)
	default:
		s.clear(n)
	}
}

func (s *sitting) usualExpiry(n int) int64 {
	if n != recentTable {
		return 0
	}
	return record.Millis(s.turn.Now().Add(rowTTL))
}

func (s *sitting) append(n, value int) {
	model := &s.next.tables[n]
	model.put(model.last+1, row{value, s.usualExpiry(n)})
	s.compare(n, "an append", s.tables[n].Append(s.turn, value), model.last)
}

func (s *sitting) clear(n int) {
	s.tables[n].Clear(s.turn)
	clear(s.next.tables[n].rows)
}

func (s *sitting) read() {
	n, k := s.IntN(len(tableNames)), s.key()
	live := s.next.tables[n].liveAt(s.turn.Now())
	bound := func() *int64 { return oneOf(s.Rand, nil, nil, new(s.key())) }
	switch s.IntN(3) {
	case 0:
		value, found := s.tables[n].Get(s.turn, k)
		want, there := live[k]
		s.compare(n, "a get", []any{k, value, found}, []any{k, want.value, there})
	case 1:
		s.compare(n, "the length", s.tables[n].Len(s.turn), len(live))
	default:
		s.scan(n, sk.Range[int64]{From: bound(), To: bound(), After: bound(), Reverse: s.IntN(2) == 0, Limit: s.IntN(5)})
	}
}

func (s *sitting) scan(n int, r sk.Range[int64]) {
	var got, want [][2]int64
	for k, value := range s.tables[n].Scan(s.turn, r) {
		got = append(got, [2]int64{k, int64(value)})
	}
	live := s.next.tables[n].liveAt(s.turn.Now())
	keys := slices.Sorted(maps.Keys(live))
	if r.Reverse {
		slices.Reverse(keys)
	}
	for _, k := range keys {
		switch {
		case r.From != nil && k < *r.From, r.To != nil && k >= *r.To:
		case r.After != nil && (k == *r.After || k < *r.After != r.Reverse):
		case r.Limit == 0 || len(want) < r.Limit:
			want = append(want, [2]int64{k, int64(live[k].value)})
		}
	}
	s.compare(n, "a scan", got, want)
}

// compare holds even a turn that will never commit to the model, since its reads have passed the fence.
func (s *sitting) compare(n int, what string, got, want any) {
	w, id := s.world, s.typ.ID(s.turn)
	w.locked(func() {
		w.result.Counts["table: "+what]++
		if !reflect.DeepEqual(got, want) {
			w.fail(TrueTables, "in the table %s of %s, %s gives %.300s, and the model %.300s", tableNames[n], id, what, fmt.Sprint(got), fmt.Sprint(want))
		}
	})
}
