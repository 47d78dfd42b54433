package key

import (
	"cmp"
	"math"
	"net/url"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"
)

type compound struct {
	Name  string    `json:"name"`
	N     int64     `json:"n"`
	At    time.Time `json:"at"`
	Flag  bool      `json:"flag"`
	Count uint64    `json:"count"`
	Last  string    `json:"last"`
}

func (a compound) compare(b compound) int {
	rank := map[bool]int{true: 1}
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.N, b.N), a.At.Compare(b.At), cmp.Compare(rank[a.Flag], rank[b.Flag]),
		cmp.Compare(a.Count, b.Count), cmp.Compare(a.Last, b.Last))
}

var (
	texts = rapid.OneOf(rapid.String(), rapid.StringOfN(rapid.RuneFrom([]rune("\x00\x01\x02\x03\x04\t\"as\U0010FFFF")), 0, 4, -1))
	zones = rapid.SampledFrom([]*time.Location{time.UTC, time.FixedZone("Kathmandu", 20700), time.FixedZone("Honolulu", -36000), time.FixedZone("Kiritimati", 50400)})
	times = rapid.Custom(func(t *rapid.T) time.Time {
		seconds := rapid.OneOf(rapid.Int64Range(yearZero, 253_402_300_799), rapid.Int64Range(-50_000, 50_000)).Draw(t, "seconds")
		return time.Unix(seconds, rapid.Int64Range(0, 999_999_999).Draw(t, "nanoseconds")).In(zones.Draw(t, "zone"))
	})
	compounds = rapid.Custom(func(t *rapid.T) compound {
		return compound{texts.Draw(t, "name"), rapid.Int64().Draw(t, "n"), times.Draw(t, "at"), rapid.Bool().Draw(t, "flag"), rapid.Uint64().Draw(t, "count"), texts.Draw(t, "last")}
	})
	codec = For[compound]()
)

func encode(t *rapid.T, k compound, from, to int) string {
	encoded, err := codec.Parts(&k, from, to)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

// near draws a key that has some of another's first parts, so that each part gets to decide an order.
func near(t *rapid.T, a compound) compound {
	b := compounds.Draw(t, "another")
	if _, err := codec.DecodeParts(encode(t, a, 0, rapid.IntRange(0, 6).Draw(t, "shared")), &b, 0); err != nil {
		t.Fatal(err)
	}
	b.At = b.At.In(zones.Draw(t, "zone"))
	return b
}

func TestTheOrderOfTheBytesIsThatOfTheValues(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a := compounds.Draw(t, "a")
		for range 20 {
			b := near(t, a)
			if got, want := strings.Compare(encode(t, a, 0, 6), encode(t, b, 0, 6)), a.compare(b); got != want {
				t.Fatalf("%+v and %+v compare as %d, and their encodings as %d", a, b, want, got)
			}
		}
	})
}

func TestAKeyComesBackFromItsBytesAndFromItsJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		k := compounds.Draw(t, "key")
		encoded := encode(t, k, 0, 6)
		back, err := codec.Decode(encoded)
		if err != nil || back.compare(k) != 0 || back.At.Location() != time.UTC || !utf8.ValidString(encoded) {
			t.Fatalf("%q gave %+v, %v", encoded, back, err)
		}
		raw, err := codec.Shape.JSON(encoded)
		if again, fault := codec.Shape.FromJSON(raw); again != encoded {
			t.Fatalf("%s (%v) gave %q (%v), and not %q", raw, err, again, fault, encoded)
		}
	})
}

func TestARangeBoundsExactlyItsKeys(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		k, parts := compounds.Draw(t, "key"), rapid.IntRange(0, 5).Draw(t, "parts")
		equal, least, most, after, reverse := near(t, k), near(t, k), near(t, k), near(t, k), rapid.Bool().Draw(t, "reverse")
		r := Range{encode(t, equal, 0, parts), encode(t, least, parts, parts+1), encode(t, most, parts, parts+1), encode(t, after, 0, 6), reverse}
		next, order := encode(t, k, parts, parts+1), k.compare(after)
		want := encode(t, k, 0, parts) == r.Equal && next >= r.From && next < r.To && (order > 0 && !reverse || order < 0 && reverse)
		from, before := r.Bounds()
		if name := encode(t, k, 0, 6) + texts.Draw(t, "what follows"); (from <= name && name < before) != want {
			t.Fatalf("%q between %q and %q: want %t", name, from, before, want)
		}
	})
}

func TestDamageIsAnErrorAndNoPanic(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole := encode(t, compounds.Draw(t, "key"), 0, 6)
		if _, err := codec.Decode(whole[:rapid.IntRange(0, len(whole)-1).Draw(t, "length")]); err == nil {
			t.Fatal("a key that is cut short was decoded")
		}
		_, _ = codec.Decode(rapid.StringMatching(`[bnpst][a-z0-9\x00-\x04]{0,30}`).Draw(t, "noise"))
	})
}

// These bytes are in users' data.
func TestTheStoredForms(t *testing.T) {
	text, _ := Text("a\x00\x01\x02é")
	instant, _ := Instant(time.Date(2030, 1, 31, 9, 0, 0, 5, time.FixedZone("", 3600)))
	got := strings.Join([]string{Int(math.MinInt64), Int(-10), Int(0), Uint(42), Uint(math.MaxUint64), Bool(true), text, instant}, " ")
	if want := "ng0776627963145224191 nx89 pb0 pc42 pu18446744073709551615 b1 sa\x02\x02\x02\x03\x02\x04é\x01 t0tfhmrk0000005"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWhatDoesNotFitIsRefused(t *testing.T) {
	if _, err := For[int8]().Decode(Uint(128)); err == nil {
		t.Error("128 fits in an int8")
	} else if _, err := For[uint]().Decode(Int(-1)); err == nil {
		t.Error("-1 fits in a uint")
	} else if _, err := Instant(time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)); err == nil {
		t.Error("the year 10000 was encoded")
	}
	for query, says := range map[string]string{
		"n=1":              `"name" is required`,
		"name=a&name=b":    "appears twice",
		"_form=a":          "the others are _from",
		"nme=a":            `"nme" is unknown`,
		"name=%ff":         "not valid UTF-8",
		"name=a&_from=1.5": `"_from" must be an integer`,
		"name=a&n=1&at=2030-01-01T00:00:00+01:00": "write + as %2B",
		"_order=down": "asc or desc",
	} {
		values, _ := url.ParseQuery(query)
		if _, err := codec.Shape.FromQuery(values); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s gave %v, and should say %q", query, err, says)
		}
	}
}

func TestAPartMayBeRenamedAndNotMoved(t *testing.T) {
	stored := Shape{{"from", String}, {"to", String}}
	for text, want := range map[string]bool{"payer:string to:string": true, "to:string from:string": false, "from:string to:integer": false, "string": false} {
		var s Shape
		if err := s.UnmarshalText([]byte(text)); err != nil || s.String() != text || s.Reads(stored) != want {
			t.Errorf("%q became %q, which reads %q: %t", text, s, stored, s.Reads(stored))
		}
	}
}
