package store

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

//go:embed commit.lua
var commitOwnSource string

var commitSource = exportSharedSource + commitOwnSource

var commitScript = redis.NewScript(asBuilt(commitSource))

// loadBudget is how many bytes one script call loads before it defers the rest.
const loadBudget = 8 << 20

// The statuses of commit.lua.
const (
	passed = 0
	fenced = 1
	held   = 3 // of local.lua too
)

// Entity is an entity as it is stored. The zero value is an absent one.
type Entity struct {
	// Version is never used twice for one id.
	Version      string
	StateVersion int
	State        []byte
}

func (e Entity) encode() []byte {
	b := make([]byte, 0, len(e.Version)+len(e.State)+8)
	b = append(append(b, e.Version...), ' ')
	b = append(strconv.AppendInt(b, int64(e.StateVersion), 10), ' ')
	return append(b, e.State...)
}

func decodeEntity(value string) (Entity, error) {
	version, rest, _ := strings.Cut(value, " ")
	number, state, _ := strings.Cut(rest, " ")
	stateVersion, err := strconv.Atoi(number)
	if err != nil || version == "" || state == "" {
		return Entity{}, errors.New("the stored value is not a version, a state version and a state")
	}
	// The clone lets go of the value, which holds a second copy of the state.
	return Entity{strings.Clone(version), stateVersion, []byte(state)}, nil
}

// Write stores an entity, or removes it where Entity is the zero value.
type Write struct {
	ID string
	Entity
}

// Commit is one shard's part of a batch. With writes it advances the fence;
// without, it only checks it. Loads see the writes.
type Commit struct {
	Shard ShardKey
	Fence Fence
	// Writes names no id twice, and Edits no field.
	Writes []Write
	Edits  []Edit
	// Floor makes the sequence at least this.
	Floor uint64

	// Loads are of entities, by id. Each of Fetches is up to 1,000 fields.
	Loads   []string
	Fetches [][]string
	Scans   []Scan
}

// After is the shard's fence once the commit is applied.
func (c *Commit) After() Fence {
	if len(c.Writes) == 0 && len(c.Edits) == 0 && c.Floor <= c.Fence.Seq {
		return c.Fence
	}
	return Fence{c.Fence.Token, max(c.Fence.Seq+1, c.Floor)}
}

// Result answers a Commit.
type Result struct {
	// Err says that there is no answer: the commit may have been applied, or
	// may be later. It is safe to send it again, unchanged.
	Err error
	// Fenced says that the record holds Found, which is not the commit's fence.
	Fenced bool
	Found  Fence
	// Held says that an export makes the shard's writes wait, and that nothing was
	// done. Repeated adds that the client sent it twice, and one copy may still land.
	Held, Repeated bool
	// These answer the Loads, Fetches and Scans of a commit that passed.
	Loaded  []Loaded
	Fetched []Fetched
	Scanned []Scanned
}

// Loaded answers one load.
type Loaded struct {
	Entity
	// Extra is the entity's, as stored, or nil.
	Extra []byte
	// Deferred says that the batch had loaded too much already; ask again.
	Deferred bool
	// Err says that the stored value is damaged.
	Err error
}

// Commit sends a batch, which names no shard twice, and returns a result for
// each of its commits.
func (s *Store) Commit(ctx context.Context, batch []Commit) []Result {
	if len(batch) == 0 {
		return nil
	}
	size := len(batch)
	if s.sliced {
		size = 1
	}
	calls := make([]scriptCall, 0, len(batch)/size)
	budget := loadBudget * size / len(batch)
	for i := 0; i < len(batch); i += size {
		calls = append(calls, commitCall(batch[i:i+size], budget))
	}
	var budgets []counted
	if s.sliced {
		budgets = make([]counted, len(calls))
		text := strconv.Itoa(budget)
		for n := range calls {
			budgets[n].text = text
			calls[n].args[0] = &budgets[n]
		}
	}
	results := make([]Result, 0, len(batch))
	for n, cmd := range s.runDurably(ctx, commitScript, calls) {
		values, err := cmd.Slice()
		r := reply{values, err}
		for _, c := range batch[n*size : (n+1)*size] {
			result := readResult(&r, c)
			result.Repeated = result.Held && s.sliced && budgets[n].sent.Load() > 1
			results = append(results, result)
		}
	}
	return results
}

// argList builds a script's arguments, among them lists whose lengths come first.
type argList []any

// list appends what fill adds, and puts its length at an earlier place.
func (a *argList) list(lengthAt int, fill func()) {
	from := len(*a)
	fill()
	(*a)[lengthAt] = len(*a) - from
}

func (a *argList) add(values ...any) { *a = append(*a, values...) }

func commitCall(batch []Commit, budget int) scriptCall {
	keys, args := make([]string, 0, len(batch)), make(argList, 1, 1+10*len(batch))
	args[0] = budget
	for i := range batch {
		c, head := &batch[i], len(args)
		keys = append(keys, string(c.Shard))
		args.add(c.Fence.encode(), 0, 0, 0, 0)
		args.list(head+1, func() { c.addSets(&args) })
		args.list(head+2, func() { c.addRemovals(&args) })
		args.list(head+3, func() { c.addLoads(&args) })
		if len(c.Scans) > 0 || slices.ContainsFunc(c.Edits, func(e Edit) bool { return e.Score != 0 || e.unschedules() }) {
			keys = append(keys, c.Shard.Schedule())
			args.list(head+4, func() { c.addSchedule(&args) })
		}
	}
	return scriptCall{keys, args}
}

func (c *Commit) addSets(args *argList) {
	if after := c.After(); after != c.Fence {
		args.add("#fence", after.encode())
	}
	for _, w := range c.Writes {
		if w.Version != "" {
			args.add(entityField(w.ID), w.encode())
		}
	}
	for _, e := range c.Edits {
		if e.Value != nil {
			args.add(e.Field, e.Value)
		}
	}
}

func (c *Commit) addRemovals(args *argList) {
	for _, w := range c.Writes {
		if w.Version == "" {
			args.add(entityField(w.ID))
		}
	}
	for _, e := range c.Edits {
		if e.Value == nil {
			args.add(e.Field)
		}
	}
}

func (c *Commit) addLoads(args *argList) {
	for _, id := range c.Loads {
		args.add(2, entityField(id), ExtraField(id))
	}
	for _, fields := range c.Fetches {
		args.add(len(fields))
		for _, f := range fields {
			args.add(f)
		}
	}
}

func (c *Commit) addSchedule(args *argList) {
	head := len(*args)
	args.add(0, 0)
	args.list(head, func() {
		for _, e := range c.Edits {
			if e.Score != 0 {
				args.add(e.Score, e.Field)
			}
		}
	})
	args.list(head+1, func() {
		for _, e := range c.Edits {
			if e.unschedules() {
				args.add(e.Field)
			}
		}
	})
	for _, s := range c.Scans {
		args.add(s.Min, s.Max, s.Offset, s.Limit)
	}
}

func readResult(r *reply, c Commit) Result {
	var result Result
	switch take[int64](r) {
	case passed:
		for range c.Loads {
			result.Loaded = append(result.Loaded, readFetched(r, 2).entity())
		}
		for _, fields := range c.Fetches {
			result.Fetched = append(result.Fetched, readFetched(r, len(fields)))
		}
		for range c.Scans {
			result.Scanned = append(result.Scanned, readScanned(r))
		}
	case fenced:
		result.Fenced, result.Found = true, decodeFence(take[string](r))
	case held:
		result.Held = true
		r.next()
	default:
		result.Err = fmt.Errorf("commit to %s: %s", c.Shard, take[string](r))
	}
	if r.err != nil {
		return Result{Err: fmt.Errorf("commit to %s: %w", c.Shard, r.err)}
	}
	return result
}

// readFetched never takes a reply that it does not understand for absent fields.
func readFetched(r *reply, n int) Fetched {
	values, _ := r.next().([]any)
	if len(values) != n {
		return Fetched{Deferred: true}
	}
	f := Fetched{Values: make([][]byte, n)}
	for i, v := range values {
		if text, ok := v.(string); ok {
			f.Values[i] = []byte(text)
		} else if v != int64(0) {
			return Fetched{Deferred: true}
		}
	}
	return f
}

func (f Fetched) entity() (l Loaded) {
	if l.Deferred = f.Deferred; !l.Deferred && f.Values[0] != nil {
		l.Entity, l.Err = decodeEntity(string(f.Values[0]))
		l.Extra = f.Values[1]
	}
	return l
}

func readScanned(r *reply) (s Scanned) {
	fields := reply{values: take[[]any](r)}
	for fields.more() {
		s.Fields = append(s.Fields, take[string](&fields))
	}
	s.Total = int(take[int64](r))
	// A score is a double, which holds a time in milliseconds exactly.
	next, _ := strconv.ParseFloat(take[string](r), 64)
	s.Next = int64(next)
	return s
}
