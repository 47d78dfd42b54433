package codec_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/codec"
)

type (
	// A colour writes any number, and reads only 1 and 2.
	colour int
	// A grade writes every unknown number as 0.
	grade int
	// A price forgets its currency.
	price struct {
		Cents    int
		Currency string
	}
	// A wrapped is a grade in an unexported field.
	wrapped struct{ n grade }
	// A tagSet writes its members in any order, and has a cache.
	tagSet struct {
		has    map[string]bool
		sorted []string
	}
	// A halving is half as much each time it is loaded.
	halving struct{ n, _ int }
	// A ring marshals its fields by a call of its own.
	ring struct {
		Next *ring
		Prev *ring `json:"-"`
	}
	rawDocument struct{ json.RawMessage }
)

func (c colour) MarshalText() ([]byte, error) { return []byte(strconv.Itoa(int(c))), nil }
func (c *colour) UnmarshalText(text []byte) error {
	if *c = colour(strings.Index("12", string(text)) + 1); *c == 0 {
		return errors.New("no such colour")
	}
	return nil
}

func (g grade) MarshalText() ([]byte, error) {
	if g > 5 {
		g = 0
	}
	return []byte(strconv.Itoa(int(g))), nil
}
func (g *grade) UnmarshalText(text []byte) error { return json.Unmarshal(text, (*int)(g)) }

func (w wrapped) MarshalText() ([]byte, error)     { return w.n.MarshalText() }
func (w *wrapped) UnmarshalText(text []byte) error { return w.n.UnmarshalText(text) }

func (p price) MarshalJSON() ([]byte, error)     { return json.Marshal(p.Cents) }
func (p *price) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &p.Cents) }

func (h halving) MarshalJSON() ([]byte, error)     { return json.Marshal(h.n / 2) }
func (h *halving) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &h.n) }

func (s tagSet) MarshalJSON() ([]byte, error) { return json.Marshal(slices.Collect(maps.Keys(s.has))) }

func (s *tagSet) UnmarshalJSON(data []byte) error {
	var tags []string
	err := json.Unmarshal(data, &tags)
	s.has = map[string]bool{}
	for _, tag := range tags {
		s.has[tag] = true
	}
	return err
}

type plainRing ring

func (r *ring) MarshalJSON() ([]byte, error)    { return json.Marshal((*plainRing)(r)) }
func (r *ring) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, (*plainRing)(r)) }

// store returns the error of storing a value in a state's field, which is also that of storing it as a timer's input.
func store[T any](value T) error {
	state := struct{ V T }{value}
	c := codecOf[struct{ V T }]()
	_, err := c.EncodeState(&state, codec.Origin{})
	if _, asInput := c.EncodeStored(&state); (asInput == nil) != (err == nil) {
		return fmt.Errorf("a state and an input differ: %t, %t", err == nil, asInput == nil)
	}
	return err
}

func TestOnlyWhatLoadsAsItWasIsStored(t *testing.T) {
	tokyo := time.FixedZone("JST", 9*3600)
	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	var loop any
	loop = &loop
	list := []any{nil}
	list[0] = list
	closed, tied := &ring{}, &ring{Next: &ring{}}
	closed.Next, tied.Next.Prev = closed, tied
	var long *ring
	for range 200_000 {
		long = &ring{Next: long}
	}
	cycle := &order{}
	cycle.Next = cycle

	for i, test := range []struct {
		err  error
		want string
	}{
		{store(colour(1)), ""},
		{store(colour(0)), "could not be loaded again"},
		{store([]map[string]*colour{{"a": new(colour(3))}}), "no such colour"},
		{store(struct {
			C colour `json:",omitzero"`
		}{}), ""},
		{store(grade(5)), ""},
		{store(map[string][]grade{"a": {1, 6}}), "V.a.1 would load as another codec_test.grade"},
		{store(wrapped{5}), ""},
		{store(wrapped{6}), "V would load as another"},
		{store(price{Cents: 1}), ""},
		{store(price{1, "EUR"}), "V.Currency would load as another"},
		{store(halving{n: 8}), "V would load as another"},
		{store(tagSet{map[string]bool{"a": true, "b": true, "c": true}, []string{"a"}}), ""},
		{store(new(big.Int).Sub(big.NewInt(1<<40), big.NewInt(1<<40))), ""},
		{store(big.NewRat(2, 6)), ""},
		{store(big.NewFloat(19.99)), ""},
		{store(new(big.Float).SetPrec(200).SetRat(big.NewRat(1, 3))), "another big.Float"},
		{store(net.IP{192, 0, 2, 1}), ""},
		{store(struct{ time.Time }{time.Now()}), ""},

		{store(map[netip.Addr]int{netip.MustParseAddr("fe80::1%eth0"): 1}), ""},
		{store(map[float64]int{0.1: 1}), ""},
		{store(map[float64]int{math.NaN(): 1}), "NaN"},
		{store(map[upper]int{"A": 1}), ""},
		{store(map[upper]int{"a": 1}), "has the key a,"},
		{store(map[upper]int{"a": 1, "A": 2}), "duplicate"},
		{store(map[grade]int{0: 1, 6: 2}), "duplicate"},
		{store(map[time.Time]int{noon: 1, time.Now(): 2, time.Unix(1e9, 0): 3}), ""},
		{store(map[time.Time]int{noon.In(tokyo): 1}), "call UTC on it"},
		{store(map[time.Time]int{noon: 1, noon.In(time.FixedZone("", 0)): 2}), "call UTC"},

		{store(noon.In(tokyo)), ""},
		{store(noon.AddDate(8000, 0, 0)), "year"},
		{store(noon.AddDate(-2031, 0, 0)), "year"},
		{store(noon.In(time.FixedZone("", 25*3600))), "hour"},
		{store(math.Inf(1)), "Inf"},
		{store("\xff"), "UTF-8"},
		{store(map[string]int{"\xff": 1}), "UTF-8"},
		{store(json.Number("1x")), "number"},
		{store(json.RawMessage(`{"a":1,"a":2}`)), "duplicate"},
		{store(json.RawMessage("\"\xff\"")), "UTF-8"},
		{store(json.RawMessage(`"\ud800"`)), "surrogate"},
		{store(rawDocument{json.RawMessage(`{`)}), "EOF"},

		{store[any](map[string]any{"n": 1, "at": noon, "line": line{}, "big": big.NewInt(1)}), ""},
		{store[any]([]any{math.NaN()}), "NaN"},
		{store[any](struct{ *line }{&line{}}), ""},
		{store[any]([]secretive{{1, 0}}), ""},
		{store[any]([]secretive{{1, 2}}), "hidden is unexported"},

		{store(loop), "contains itself"},
		{store(list), "contains itself"},
		{store(cycle), "contains itself"},
		{store(closed), "contains itself"},
		{store(tied), ""},
		{store(long), "levels deep"},
	} {
		if got := fmt.Sprint(test.err); (test.err == nil) != (test.want == "") || !strings.Contains(got, test.want) {
			t.Errorf("case %d: got %.300s, want %q", i, got, test.want)
		}
	}
	if _, err := codecOf[any]().Encode(&loop); err == nil {
		t.Error("a result that contains itself was encoded")
	}
}

func TestDeepStatesAreStored(t *testing.T) {
	type chain struct {
		Next *chain `json:"n,omitempty"`
		C    colour `json:"c,omitzero"`
	}
	nest := func(inner string) string { return strings.Repeat(`{'n':`, 9999) + inner + strings.Repeat("}", 9999) }
	paint := func(to colour) func(*chain) {
		return func(c *chain) {
			for c.Next != nil {
				c = c.Next
			}
			c.C = to
		}
	}
	wantTurn(t, nest(`{}`), paint(1), nest(`{'c':'1'}`))
	wantTurn(t, nest(`{}`), paint(3), "!no such colour")
	wantTurn(t, nest(`{}`), func(*any) {}, nest(`{}`))
	wantTurn(t, nest(`{}`), func(v *any) { *v = []any{[]any{*v}} }, "!depth")
}

func TestTimesAsKeysAreFoundAgain(t *testing.T) {
	type visits struct {
		ByDay map[time.Time]int
		Last  time.Time
	}
	for _, day := range []time.Time{time.Unix(1_800_000_000, 0), time.Unix(1_800_000_000, 0).UTC()} {
		stored := `{"ByDay":{}}`
		for want := range 3 {
			var err error
			stored, err = turn(stored, func(v *visits) {
				if v.ByDay[day] != want || v.ByDay[v.Last] != want {
					t.Errorf("%s does not have %d visits on %v", stored, want, day)
				}
				v.ByDay[day]++
				v.Last = day
			})
			if err != nil {
				t.Fatal(err)
			}
		}
		var inTimer time.Time
		input, err := codecOf[time.Time]().Beside(codecOf[visits]()).EncodeStored(&day)
		if err = errors.Join(err, codecOf[time.Time]().DecodeStored(input, &inTimer)); err != nil || inTimer != day {
			t.Errorf("a timer's %v came back as %v, %v", day, inTimer, err)
		}
	}
	// Each load gives this offset a zone of its own, but the key is not this turn's doing.
	wantTurn(t, `{'2030-01-01T00:00:00+05:17':1}`, func(m *map[time.Time]int) { (*m)[time.Time{}] = 2 },
		`{'0001-01-01T00:00:00Z':2,'2030-01-01T00:00:00+05:17':1}`)
}

func TestAnOffsetWithSecondsKeepsTheInstant(t *testing.T) {
	at := time.Date(1900, 1, 1, 0, 19, 32, 0, time.FixedZone("AMT", 19*60+32))
	wantTurn(t, `[]`, func(s *[]time.Time) { *s = append(*s, at) }, `['1900-01-01T00:00:00Z']`)
	wantTurn(t, `null`, func(s *any) { *s = at }, `'1900-01-01T00:00:00Z'`)
}

func TestATurnMayMendAStateThatCannotBeWritten(t *testing.T) {
	wantTurn(t, `{'x':1}`, func(s *struct{ N strictNumber }) { s.N = 1 }, `{'N':1,'x':1}`)
}

type strictNumber int

func (n strictNumber) MarshalJSON() ([]byte, error) {
	if n == 0 {
		return nil, errors.New("it is not set")
	}
	return json.Marshal(int(n))
}
func (n *strictNumber) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, (*int)(n)) }

// costs returns a turn's work on a state with no checks, and with them.
func costs[S any](tb testing.TB, text string) (unchecked, checked func()) {
	c, stored := codecOf[S](), []byte(quotes(text))
	var state, zero S
	unchecked = func() {
		state = zero
		err := c.Decode(stored, &state)
		if _, failure := c.Encode(&state); err != nil || failure != nil {
			tb.Fatal(err, failure)
		}
	}
	checked = func() {
		state = zero
		from, err := c.DecodeState(stored, &state)
		if _, failure := c.EncodeState(&state, from); err != nil || failure != nil {
			tb.Fatal(err, failure)
		}
	}
	return unchecked, checked
}

func TestPlainStatesPayNothing(t *testing.T) {
	same := func(unchecked, checked func()) {
		t.Helper()
		// The least of many runs, since a pool may drop what it holds.
		least := func(f func()) float64 {
			n := math.Inf(1)
			for range 50 {
				n = min(n, testing.AllocsPerRun(1, f))
			}
			return n
		}
		if a, b := least(unchecked), least(checked); a != b {
			t.Errorf("%v allocations became %v", a, b)
		}
	}
	same(costs[map[string][]item](t, `{'a':`+itemsJSON("a1 b2")+`}`))
	same(costs[rawDocument](t, `{'a':[1]}`))
	same(costs[struct{ At time.Time }](t, `{'At':'2030-01-01T00:00:00Z'}`))
}

func BenchmarkState(b *testing.B) {
	run := func(name string) func(unchecked, checked func()) {
		return func(unchecked, checked func()) {
			for i, f := range []func(){unchecked, checked} {
				b.Run(name+[]string{"/unchecked", "/checked"}[i], func(b *testing.B) {
					b.ReportAllocs()
					for b.Loop() {
						f()
					}
				})
			}
		}
	}
	run("counter")(costs[struct{ Value int64 }](b, `{'Value':12345}`))
	run("list")(costs[[]item](b, itemsJSON(strings.Repeat("a1 ", 100))))
	run("time")(costs[struct{ At time.Time }](b, `{'At':'2030-01-01T00:00:00Z'}`))
	run("any")(costs[any](b, itemsJSON(strings.Repeat("a1 ", 100))))
	run("custom")(costs[struct{ Purse purse }](b, `{'Purse':{'cents':1}}`))
}
