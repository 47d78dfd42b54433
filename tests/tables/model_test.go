package tables

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

type modelRow struct {
	value   string
	expires time.Time
}

// model is a table as a map.
type model struct {
	rows map[int]modelRow
	last int
}

func (m *model) keys(now time.Time, r sk.Range[int]) []int {
	keys := []int{}
	for _, k := range slices.Sorted(maps.Keys(m.rows)) {
		expires := m.rows[k].expires
		if (expires.IsZero() || expires.After(now)) && (r.From == nil || k >= *r.From) && (r.To == nil || k < *r.To) &&
			(r.Equal == nil || k == *r.Equal) && (r.After == nil || r.Reverse && k < *r.After || !r.Reverse && k > *r.After) {
			keys = append(keys, k)
		}
	}
	if r.Reverse {
		slices.Reverse(keys)
	}
	if r.Limit > 0 {
		keys = keys[:min(r.Limit, len(keys))]
	}
	return keys
}

// step does one random thing to a table and to its model, and compares what they give.
func (m *model) step(t *testing.T, turn *sk.Turn, table *sk.TableType[int, string], random *rand.Rand) {
	k, now := random.IntN(m.last+30)-20, turn.Now()
	value := strconv.Itoa(random.IntN(3))
	if random.IntN(30) == 0 {
		value = strings.Repeat(value, 200<<10) // a few of these are more than one read takes
	}
	bound := func() *int {
		if random.IntN(2) == 0 {
			return nil
		}
		return new(random.IntN(m.last+30) - 20)
	}
	switch choice := random.IntN(100); {
	case choice < 20:
		m.last++
		m.rows[m.last] = modelRow{value: value}
		equal(t, "the appended key", table.Append(turn, value), m.last)
	case choice < 50:
		row := modelRow{value: value}
		if random.IntN(2) == 0 {
			row.expires = now.Add(time.Duration(random.IntN(8000)-500) * time.Millisecond)
		}
		m.rows[k], m.last = row, max(m.last, k)
		table.PutUntil(turn, k, value, row.expires)
	case choice < 60:
		delete(m.rows, k)
		table.Delete(turn, k)
	case choice < 70:
		got, found := table.Get(turn, k)
		equal(t, "found", found, len(m.keys(now, sk.Range[int]{Equal: &k})) == 1)
		equal(t, "the row is the model's", !found || got == m.rows[k].value, true)
	case choice < 80:
		equal(t, "the length", table.Len(turn), len(m.keys(now, sk.Range[int]{})))
	case choice < 99 || random.IntN(3) > 0:
		r := sk.Range[int]{From: bound(), To: bound(), After: bound(), Reverse: random.IntN(2) == 0, Limit: random.IntN(3) * random.IntN(20)}
		equal(t, "the scan", keysOf(turn, table, r), m.keys(now, r))
	default:
		clear(m.rows)
		table.Clear(turn)
	}
}

func TestATableIsLikeAMap(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		t.Run("seed "+strconv.FormatUint(seed, 10), func(t *testing.T) {
			l := newLab()
			table := sk.Table[int, string](l.Type, "rows")
			l.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
				random, kept := rand.New(rand.NewPCG(seed, 0)), model{rows: map[int]modelRow{}}
				for turns := 0; turns < 150 && !t.Failed(); turns++ {
					next, rejects := model{maps.Clone(kept.rows), kept.last}, random.IntN(6) == 0
					err := l.try("a", func(turn *sk.Turn, _ *state) error {
						for range random.IntN(12) {
							next.step(t, turn, table, random)
						}
						if rejects {
							return sk.ErrNotFound
						}
						return nil
					})
					if equal(t, "rejected", err != nil, rejects); !rejects {
						kept = next
					}
					switch random.IntN(60) {
					case 0:
						k.Restart()
					case 1:
						ok(t, l.Delete(t.Context(), k.Cluster(), "a"))
						kept = model{rows: map[int]modelRow{}}
					default:
						k.Advance(time.Duration(random.IntN(400)) * time.Millisecond)
					}
				}
			})
		})
	}
}

func TestAnIndexIsLikeASortedList(t *testing.T) {
	type key struct {
		Tag string `json:"tag"`
		N   int    `json:"n"`
	}
	l := newLab()
	entries := func(_ string, s *state) (all []sk.Entry[key, int]) {
		for i, tag := range s.Tags {
			all = append(all, sk.Entry[key, int]{Key: key{tag, s.N}, Value: i})
		}
		return all
	}
	tagged := sk.Index(l.Type, "tagged", entries)
	l.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
		random, states, tags := rand.New(rand.NewPCG(1, 0)), map[string]state{}, []string{"", "a", "a\x00", "a\tb", "é"}
		for range 400 {
			id, next := strconv.Itoa(random.IntN(60)), state{N: random.IntN(9) - 4}
			for range random.IntN(4) {
				next.Tags = append(next.Tags, tags[random.IntN(len(tags))])
			}
			if states[id] = next; random.IntN(8) == 0 {
				delete(states, id)
				ok(t, l.Delete(t.Context(), k.Cluster(), id))
			} else {
				l.set(id, next)
			}

			r := sk.Range[key]{Reverse: random.IntN(2) == 0, Limit: 1 + random.IntN(30)}
			if random.IntN(2) == 0 {
				r.Equal, r.Parts, r.From, r.To = &key{Tag: tags[random.IntN(len(tags))]}, 1, &key{N: -random.IntN(5)}, &key{N: random.IntN(6) - 1}
			}
			var want, got []sk.Item[string, key, int]
			for _, id := range slices.Sorted(maps.Keys(states)) {
				for _, e := range entries(id, new(states[id])) {
					if r.Equal == nil || e.Key.Tag == r.Equal.Tag && e.Key.N >= r.From.N && e.Key.N < r.To.N {
						want = append(want, sk.Item[string, key, int]{ID: id, Key: e.Key, Value: e.Value})
					}
				}
			}
			slices.SortStableFunc(want, func(a, b sk.Item[string, key, int]) int {
				return cmp.Or(cmp.Compare(a.Key.Tag, b.Key.Tag), cmp.Compare(a.Key.N, b.Key.N))
			})
			if r.Reverse {
				slices.Reverse(want)
			}
			for more := true; more; more = r.Cursor != "" {
				page, err := tagged.Find(t.Context(), k.Cluster(), r)
				ok(t, err)
				equal(t, "the page is full or the last", len(page.Items) == r.Limit || page.Cursor == "", true)
				got, r.Cursor = append(got, page.Items...), page.Cursor
			}
			equal(t, "the entries", got, want)
			count, err := tagged.Count(t.Context(), k.Cluster(), r)
			ok(t, err)
			equal(t, "the count", count, len(want))
		}
	})
}
