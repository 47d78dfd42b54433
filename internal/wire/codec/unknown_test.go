package codec_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// turn loads stored as an S, changes it, and returns what would be stored.
func turn[S any](stored string, change func(*S)) (string, error) {
	c := codecOf[S]()
	var state S
	from, err := c.DecodeState([]byte(stored), &state)
	if err != nil {
		return "", fmt.Errorf("load: %w", err)
	}
	change(&state)
	out, err := c.EncodeState(&state, from)
	return string(out), err
}

// quotes lets the tests write JSON with single quotes.
func quotes(text string) string { return strings.ReplaceAll(text, "'", `"`) }

// wantTurn takes a want that starts with ! for a part of the error.
func wantTurn[S any](t *testing.T, stored string, change func(*S), want string) {
	t.Helper()
	got, err := turn(quotes(stored), change)
	if part, fails := strings.CutPrefix(quotes(want), "!"); fails && (err == nil || !strings.Contains(err.Error(), part)) {
		t.Errorf("%.200s became %.200s, %v; want an error with %s", stored, got, err, part)
	} else if !fails && (err != nil || got != part) {
		t.Errorf("%.200s became %.200s, %v; want %.200s", stored, got, err, want)
	}
}

type (
	place struct {
		City string `json:"city,omitempty"`
	}
	Audit struct {
		By   string `json:"by,omitempty"`
		From place  `json:"from,omitzero"`
	}
	customer struct {
		*Audit
		N     int              `json:"n"`
		Nick  string           `json:"nick,omitempty,case:ignore"`
		Home  place            `json:"home,omitzero"`
		Work  *place           `json:"work,omitempty"`
		Sites map[string]place `json:"sites,omitempty"`
		Pair  [2]place         `json:"pair,omitzero"`
		Keys  map[upper]place  `json:"keys,omitempty"`
		Purse purse            `json:"purse,omitzero"`
		Any   any              `json:"any,omitempty"`
	}
	upper string
	// A purse marshals itself, and still reads the name that its field once had.
	purse struct {
		Cents int `json:"cents,omitempty"`
	}
)

func (u upper) MarshalText() ([]byte, error) { return []byte(u), nil }
func (u *upper) UnmarshalText(text []byte) error {
	*u = upper(strings.ToUpper(string(text)))
	return nil
}

func (p purse) MarshalJSON() ([]byte, error) {
	type plain purse
	return json.Marshal(plain(p))
}

func (p *purse) UnmarshalJSON(data []byte) error {
	var v struct{ Cents, Dollars int }
	err := json.Unmarshal(data, &v)
	p.Cents = v.Cents + 100*v.Dollars
	return err
}

func TestUnknownMembersAreKept(t *testing.T) {
	count := func(c *customer) { c.N++ }
	for _, test := range []struct {
		stored string
		change func(*customer)
		want   string
	}{
		{`{'x':1.10,'n':1,'\u0079':[{}]}`, count, `{'n':2,'x':1.10,'\u0079':[{}]}`},
		{`{'x':1, 'n':1}`, func(*customer) {}, `{'x':1, 'n':1}`},
		{`{'n':1,'x':1}`, func(c *customer) { *c = customer{} }, `{'n':0,'x':1}`},
		{`{'N':7,'n':1}`, count, `{'n':2,'N':7}`},
		{`{'NI_CK':'a','x':1}`, func(c *customer) { c.Nick = "" }, `{'n':0,'x':1}`},

		{`{'home':{'zip':1}}`, count, `{'n':1,'home':{'zip':1}}`},
		{`{'home':{'zip':1}}`, func(c *customer) { c.Home.City = "b" }, `{'n':0,'home':{'city':'b','zip':1}}`},
		{`{'home':{'city':'a','zip':1}}`, func(c *customer) { c.Home.City = "" }, `{'n':0,'home':{'zip':1}}`},
		{`{'pair':[{},{'zip':1}]}`, count, `{'n':1,'pair':[{},{'zip':1}]}`},
		{`{'pair':[{},{'city':'a','zip':1}]}`, func(c *customer) { c.Pair[1].City = "b" }, `{'n':0,'pair':[{},{'city':'b','zip':1}]}`},
		{`{'work':{'zip':1}}`, count, `{'n':1,'work':{'zip':1}}`},
		{`{'work':{'zip':1}}`, func(c *customer) { c.Work = nil }, `{'n':0}`},
		{`{'by':'a','from':{'zip':1}}`, count, `{'by':'a','n':1,'from':{'zip':1}}`},
		{`{'from':{'zip':1}}`, count, `{'n':1,'from':{'zip':1}}`},
		{`{'by':'a','from':{'zip':1}}`, func(c *customer) { c.Audit = nil }, `{'n':0}`},

		{`{'sites':{'a':{'zip':1},'b':{'zip':2}}}`, func(c *customer) { delete(c.Sites, "a") }, `{'n':0,'sites':{'b':{'zip':2}}}`},
		{`{'sites':{'a':{'zip':1}}}`, func(c *customer) { c.Sites = nil }, `{'n':0}`},
		{`{'keys':{'a':{'zip':1}}}`, count, `{'n':1,'keys':{'A':{'zip':1}}}`},
		{`{'any':{'a':1},'x':1}`, func(c *customer) { c.Any = map[string]int{} }, `{'n':0,'any':{},'x':1}`},

		{`{'purse':{'cents':1,'coin':'eur'}}`, func(c *customer) { c.Purse.Cents++ }, `{'n':0,'purse':{'cents':2,'coin':'eur'}}`},
		{`{'purse':{'cents':1,'coin':'eur'}}`, func(c *customer) { c.Purse.Cents-- }, `{'n':0,'purse':{'coin':'eur'}}`},
		{`{'purse':{'dollars':1,'coin':'eur'}}`, func(c *customer) { c.Purse.Cents++ }, `{'n':0,'purse':{'cents':101,'coin':'eur'}}`},
		{`{'purse':{'dollars':1}}`, func(c *customer) { c.Purse.Cents = 0 }, `{'n':0}`},
	} {
		wantTurn(t, test.stored, test.change, test.want)
	}

	type open struct {
		Rest map[string]place `json:",embed"`
	}
	wantTurn(t, `{'a':{'zip':1},'b':{'zip':2}}`, func(o *open) { delete(o.Rest, "a") }, `{'b':{'zip':2}}`)
}

type item struct {
	ID  string `json:"id"`
	Qty int    `json:"qty"`
}

// itemsJSON makes a list of "a1:x b2", where a1 is an item and x its unknown field.
func itemsJSON(short string) string {
	var items []string
	for word := range strings.FieldsSeq(short) {
		known, tag, tagged := strings.Cut(word, ":")
		if tagged {
			tag = ",'tag':'" + tag + "'"
		}
		items = append(items, fmt.Sprintf("{'id':'%s','qty':%s%s}", known[:1], known[1:], tag))
	}
	return "[" + strings.Join(items, ",") + "]"
}

func TestUnknownFieldsFollowTheirElements(t *testing.T) {
	for _, test := range []struct{ name, stored, left, want string }{
		{"reversed", "a1:x b2:y c3:z", "c3 b2 a1", "c3:z b2:y a1:x"},
		{"removed", "a1:x b2:y c3:z", "a1 c3", "a1:x c3:z"},
		{"inserted", "a1:x b2:y", "c1 a1 d2 b2", "c1 a1:x d2 b2:y"},
		{"a queue", "a1:x b2:y c3:z", "b2 c3 d4", "b2:y c3:z d4"},
		{"changed", "a1:x b2:y", "a1 b3", "a1:x b3:y"},
		{"renamed", "a1:x b2:y", "a1 c2", "a1:x c2:y"},
		{"all changed", "a1:x b2:y c3:z", "a2 b3 c4", "a2:x b3:y c4:z"},
		{"changed behind a removal", "a1:x b2:y c3:z", "b2 c4", "b2:y c4:z"},
		{"changed before an addition", "a1:x", "a2 b1", "a2:x b1"},
		{"changed before a removal", "a1:x b2:y", "a5", "a5:x"},
		{"twins stay", "a1:x a1:y b2:z", "a1 a1 b3", "a1:x a1:y b3:z"},
		{"twins shift", "b2:z a1:x a1:y", "a1 a1 c3", "a1:x a1:y c3"},
		{"a twin changed", "a1:x a1:y", "a2 a1", "a2:x a1:y"},
		{"a twin added", "a1:x a1:y", "a1 a1 a1", "a1:x a1:y a1"},
		{"changed into a twin", "a1:x a2:y", "a2 a2", "a2:x a2:y"},
		{"a twin removed from its place", "a1:x b2 a1:y", "b2 a1", "b2 a1:y"},
		{"one of two equal twins removed", "a1:x a1:x", "a1", "a1:x"},
		{"only plain elements in doubt", "a1:x b2 c3", "a1 d4", "a1:x d4"},

		{"a twin removed", "a1:x a1:y", "a1", "!0.tag"},
		{"twins moved", "a1:x b2 a1:y c3", "c3 a1 b2 a1", "!0.tag"},
		{"changed and moved", "a1:x b2:y c3:z", "b2 c3 a4", "!0.tag"},
		{"changed and swapped", "a1:x b2:y", "b3 a4", "!0.tag"},
		{"changed beside a removal", "a1 b2:y", "b3", "!1.tag"},
		{"replaced, or changed throughout", "a1:x b2:y", "a1 c3", "!1.tag"},
	} {
		t.Run(test.name, func(t *testing.T) {
			want := test.want
			if want[0] != '!' {
				want = itemsJSON(want)
			}
			wantTurn(t, itemsJSON(test.stored), func(items *[]item) {
				if err := json.Unmarshal([]byte(quotes(itemsJSON(test.left))), items); err != nil {
					t.Fatal(err)
				}
			}, want)
		})
	}
	wantTurn(t, `[{'city':'a','zip':1},{'city':'b','zip':2}]`, func(p *[]*place) { (*p)[0].City, (*p)[1] = "c", nil }, `[{'city':'c','zip':1},null]`)
	wantTurn(t, `{'k':[[{'zip':1},{'zip':2}]]}`, func(m *map[string][][]place) { (*m)["k"][0] = (*m)["k"][0][1:] }, `!'k.0.0.zip'`)
}

// A stock writes its items in no fixed order.
type stock map[string]int

func (s stock) MarshalJSON() ([]byte, error) {
	var items []item
	for id, qty := range s {
		items = append(items, item{id, qty})
	}
	return json.Marshal(items)
}

func (s *stock) UnmarshalJSON(data []byte) error {
	var items []item
	err := json.Unmarshal(data, &items)
	*s = stock{}
	for _, it := range items {
		(*s)[it.ID] = it.Qty
	}
	return err
}

func TestUnknownFieldsInAListOfNoFixedOrder(t *testing.T) {
	for range 20 {
		got, err := turn(quotes(itemsJSON("a1:a b1:b c1:c d1:d")), func(s *stock) { delete(*s, "b") })
		var items []struct{ ID, Tag string }
		if err != nil || json.Unmarshal([]byte(got), &items) != nil || len(items) != 3 {
			t.Fatalf("got %s, %v", got, err)
		}
		for _, it := range items {
			if it.Tag != it.ID {
				t.Fatalf("got %s", got)
			}
		}
	}
}

// A branch is the newer form of a twig. Each Tag belongs to one ID for good.
type (
	twig struct {
		ID, N int
		Kids  []twig
		Named map[string]*twig
	}
	branch struct {
		ID, N int
		Tag   int `json:",omitempty"`
		Kids  []branch
		Named map[string]*branch
	}
)

type gardener struct {
	*rand.Rand
	last int
}

func (g *gardener) grow(depth int) branch {
	g.last++
	b := branch{ID: g.last, N: g.IntN(3), Tag: g.last, Named: map[string]*branch{}}
	for range g.IntN(depth*2 + 1) {
		b.Kids = append(b.Kids, g.grow(depth-1))
	}
	if depth > 0 && g.IntN(2) == 0 {
		b.Named["k"] = new(g.grow(depth - 1))
	}
	return b
}

// prune makes some kinds of edit to each list. New twigs have no positive ID.
func (g *gardener) prune(t *twig, edits int) {
	for _, edit := range g.Perm(4)[:edits] {
		switch edit {
		case 0:
			g.Shuffle(len(t.Kids), func(i, j int) { t.Kids[i], t.Kids[j] = t.Kids[j], t.Kids[i] })
		case 1:
			t.Kids = slices.DeleteFunc(t.Kids, func(twig) bool { return g.IntN(3) == 0 })
		case 2:
			g.last++
			t.Kids = slices.Insert(t.Kids, g.IntN(len(t.Kids)+1), twig{ID: -g.last, N: -g.last, Kids: []twig{{ID: -g.last}}, Named: map[string]*twig{"": nil}})
		case 3:
			for i := range t.Kids {
				if t.Kids[i].ID > 0 && g.IntN(2) == 0 {
					t.Kids[i].N = g.IntN(3)
					g.prune(&t.Kids[i], edits)
				}
			}
		}
	}
	if named := t.Named["k"]; named != nil {
		g.prune(named, edits)
	}
}

func (b *branch) keptItsTags() bool {
	return b == nil || b.Tag == max(b.ID, 0) && b.Named["k"].keptItsTags() &&
		!slices.ContainsFunc(b.Kids, func(kid branch) bool { return !kid.keptItsTags() })
}

// One kind of edit in a list is never ambiguous. Several may be, but never give a wrong result.
func TestRandomTurnsKeepEveryUnknownField(t *testing.T) {
	passed := map[int]int{}
	for seed := range uint64(600) {
		g, edits := gardener{Rand: rand.New(rand.NewPCG(seed, 0))}, int(seed%3)+1
		stored, _ := codecOf[branch]().Encode(new(g.grow(3)))
		var left []byte
		got, err := turn(string(stored), func(root *twig) {
			g.prune(root, edits)
			left, _ = codecOf[twig]().Encode(root)
		})
		if err != nil {
			if edits == 1 || !strings.Contains(err.Error(), `.Tag"`) {
				t.Fatalf("seed %d: %v", seed, err)
			}
			continue
		}
		passed[edits]++
		var newer branch
		var older twig
		if err := json.Unmarshal([]byte(got), &newer); err != nil || !newer.keptItsTags() {
			t.Fatalf("seed %d: %s became %s, %v", seed, stored, got, err)
		}
		_ = json.Unmarshal([]byte(got), &older)
		if known, _ := codecOf[twig]().Encode(&older); string(known) != string(left) {
			t.Fatalf("seed %d: the turn left %s, which loads as %s", seed, left, known)
		}
		if again, err := turn(got, func(*twig) {}); again != got {
			t.Fatalf("seed %d: an idle turn made %s of %s, %v", seed, again, got, err)
		}
	}
	if passed[2] < 40 || passed[3] < 20 {
		t.Errorf("too few turns passed, by their kinds of edit: %v", passed)
	}
}

func TestUnknownFieldsInDeepAndLongStates(t *testing.T) {
	type chain struct {
		N    int     `json:"n"`
		Next []chain `json:"next,omitempty"`
	}
	nest := func(n int) string {
		return strings.Repeat(`{'n':0,'next':[`, 4999) + fmt.Sprintf(`{'n':%d,'x':1}`, n) + strings.Repeat(`],'x':1}`, 4999)
	}
	wantTurn(t, nest(1), func(c *chain) {
		for c.Next != nil {
			c = &c.Next[0]
		}
		c.N++
	}, nest(2))

	long := func(qty int) string {
		var items []string
		for i := range 20_000 {
			items = append(items, fmt.Sprintf(`{'id':'%d','qty':%d,'x':%d}`, i/2, qty, i))
		}
		return "[" + strings.Join(items, ",") + "]"
	}
	wantTurn(t, long(1), func(items *[]item) {
		for i := range *items {
			(*items)[i].Qty++
		}
	}, long(2))
}
