package codec_test

import (
	"encoding/json"
	"errors"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/codec"
)

type line struct {
	SKU string `json:"sku"`
	Qty uint8  `json:"qty"`
}

type Paging struct {
	Limit int32 `json:"limit,omitempty"`
}

type even int

func (e *even) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, (*int)(e)); err != nil || *e%2 != 0 {
		return errors.New("it is not even")
	}
	return nil
}

type order struct {
	Paging
	ID     int64         `json:"id"`
	Note   *string       `json:"note"`
	Lines  []line        `json:"lines,omitempty"`
	ByNum  map[int]line  `json:"by_num,omitempty"`
	Rush   bool          `json:"rush,omitzero"`
	Weight float32       `json:"weight,omitempty"`
	At     time.Time     `json:"at,omitzero"`
	Wait   time.Duration `json:"wait,omitempty"`
	Blob   []byte        `json:"blob,omitempty"`
	Pair   [2]int        `json:"pair,omitzero"`
	Big    int64         `json:"big,string,omitempty"`
	Extra  any           `json:"extra,omitempty"`
	Exact  json.Number   `json:"exact,omitempty"`
	Even   even          `json:"even,omitempty"`
	Addr   netip.Addr    `json:"addr,omitzero"`
	Huge   *big.Int      `json:"huge"`
	Tags   []string      `json:"tags,omitempty"`
	Next   *order        `json:"next"`
}

func codecOf[T any]() *codec.Codec { return codec.For(reflect.TypeFor[T]()) }

func wantError(t *testing.T, input string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%.80s: got %v, want %q", input, err, want)
	} else if len(err.Error()) > 500 || strings.Contains(err.Error(), "Go ") {
		t.Errorf("%.80s: %q is too long, or speaks of Go", input, err)
	}
}

func TestBadInputIsNamed(t *testing.T) {
	c := codecOf[order]()
	for input, want := range map[string]string{
		``:                           `field "id" is required; send an integer`,
		`null`:                       `the input must be an object, not null`,
		`[]`:                         `the input must be an object, not an array`,
		`{"id":1`:                    `ends early, at byte 7`,
		`{"id":1,}`:                  `not valid JSON at byte 7`,
		`{id:1}`:                     `not valid JSON at byte 1`,
		`{"id":1} x`:                 `text after its JSON value, at byte 9`,
		`{"id":1,"id":2}`:            `field "id" appears twice, again at byte 8`,
		`{"id":1,"\u0069d":2}`:       `field "id" appears twice`,
		"{\"note\":\"\xff\"}":        `at byte 9: invalid UTF-8`,
		`{"id":"2"}`:                 `field "id" must be an integer, not the string "2"`,
		`{"id":2.5}`:                 `field "id" must be an integer with no fraction or exponent, not 2.5`,
		`{"id":null}`:                `field "id" must be an integer, not null`,
		`{"id":9223372036854775808}`: `from -9223372036854775808 to 9223372036854775807`,
		`{"ID":1}`:                   `field "ID" is unknown; names are case-sensitive, so write "id"`,

		`{"id":1,"lines":[{"sku":"a","qty":256}]}`: `field "lines.0.qty" must be an integer from 0 to 255, not 256`,
		`{"id":1,"lines":[{"sku":"a"}]}`:           `field "lines.0.qty" is required`,
		`{"id":1,"lines":[{"x":1}]}`:               `field "lines.0.x" is unknown; the known ones are "sku", "qty"`,
		`{"id":1,"lines":[null]}`:                  `field "lines.0" must be an object, not null`,
		`{"id":1,"lines":[}`:                       `not valid JSON at byte 17`,
		`{"id":1,"by_num":{"1":{}}}`:               `field "by_num.1.sku" is required`,
		`{"id":1,"next":{"id":2,"next":{}}}`:       `field "next.next.id" is required`,
		`{"id":1,"extra":{"a":1,"a":2}}`:           `field "extra.a" appears twice`,
		`{"id":1,"weight":1e99}`:                   `fits a 32-bit float`,
		`{"id":1,"at":"today"}`:                    `field "at" is not valid: expected an RFC 3339 time`,
		`{"id":1,"at":null}`:                       `field "at" must be an RFC 3339 time`,
		`{"id":1,"blob":"!"}`:                      `field "blob" is not valid: expected a base64 string`,
		`{"id":1,"pair":[1]}`:                      `field "pair" must have 2 elements, not 1`,
		`{"id":1,"big":1}`:                         `field "big" must be a string that holds an integer`,
		`{"id":1,"big":"x"}`:                       `field "big" is not valid: expected an integer`,
		`{"id":1,"even":3}`:                        `field "even" is not valid: it is not even`,
		`{"id":1,"addr":"x"}`:                      `field "addr" is not valid`,

		`{"id":1,"by_num":{"x":{"sku":"","qty":1}}}`: `field "by_num.x" is not valid: expected an integer`,
		`{"id":"` + strings.Repeat("é", 9999) + `"}`: `field "id" must be an integer`,
		strings.Repeat(`{"next":`, 20000):            `max depth`,
	} {
		wantError(t, input, c.DecodeInput([]byte(input), new(order)), want)
	}
}

func TestNoInput(t *testing.T) {
	if err := codecOf[struct{}]().DecodeInput([]byte("\r\n"), new(struct{})); err != nil {
		t.Error(err)
	}
	var optional *line
	if err := codecOf[*line]().DecodeInput(nil, &optional); err != nil || optional != nil {
		t.Errorf("got %v, %v", optional, err)
	}
	wantError(t, "", codecOf[json.RawMessage]().DecodeInput(nil, new(json.RawMessage)), "the input is missing")
	wantError(t, "", codecOf[struct{}]().DecodeInput([]byte(`{"a":1}`), new(struct{})), "none is expected")
}

const fullOrder = `{"limit":3,"id":9007199254740993,"note":"<é&>","lines":[{"sku":"a","qty":1}],` +
	`"by_num":{"1":{"sku":"","qty":0},"2":{"sku":"","qty":0}},"rush":true,"weight":0.1,"at":"2030-01-31T12:00:00Z",` +
	`"wait":1500,"blob":"AQI=","pair":[1,2],"big":"7","extra":{"a":[9007199254740993,1.10],"b":null},"exact":1e400,` +
	`"even":2,"addr":"192.0.2.1","huge":123456789012345678901234567890,"next":null}`

func TestRoundTrip(t *testing.T) {
	c := codecOf[order]()
	var o order
	input := []byte(fullOrder)
	if err := c.DecodeInput(input, &o); err != nil {
		t.Fatal(err)
	}
	if got, err := c.Encode(&o); err != nil || string(got) != fullOrder || string(input) != fullOrder {
		t.Errorf("got %s, %v", got, err)
	}
	if n := o.Extra.(map[string]any)["a"].([]any)[0]; n != json.Number("9007199254740993") {
		t.Errorf("a number in any is %#v", n)
	}
}

func TestStoredValuesAreReadLeniently(t *testing.T) {
	var l line
	if err := codecOf[line]().Decode([]byte(`{"qty":2,"gone":true}`), &l); err != nil || l.Qty != 2 {
		t.Errorf("got %+v, %v", l, err)
	}
}

func TestQuery(t *testing.T) {
	c := codecOf[order]()
	var o order
	query := "id=9007199254740993&limit=5&note=a+b%26;&tags=x&tags=&rush=true&at=2030-01-31T12:00:00Z" +
		"&addr=192.0.2.1&huge=99999999999999999999&weight=0.5&blob=AQI%3D&exact=1.10&_=1&&"
	if err := c.DecodeQuery([]byte(query), &o); err != nil {
		t.Fatal(err)
	}
	want := `{"limit":5,"id":9007199254740993,"note":"a b&;","rush":true,"weight":0.5,"at":"2030-01-31T12:00:00Z",` +
		`"blob":"AQI=","exact":1.10,"addr":"192.0.2.1","huge":99999999999999999999,"tags":["x",""],"next":null}`
	if got, _ := c.Encode(&o); string(got) != want {
		t.Errorf("got %s", got)
	}

	for query, want := range map[string]string{
		"":                  `parameter "id" is required`,
		"id":                `parameter "id" must be an integer, not ""`,
		"id=1&id=2":         `parameter "id" appears twice`,
		"id=2.5":            `no fraction`,
		"id=0x10":           `must be an integer`,
		"id=+1":             `must be an integer`,
		"limit=99999999999": `from -2147483648 to 2147483647`,
		"weight=NaN":        `must be a number`,
		"rush=1":            `must be true or false`,
		"Id=1":              `write "id"`,
		"note=100%":         `parameter "note" has a bad percent escape`,
		"note=%FF":          `not valid UTF-8`,
		"at=now":            `RFC 3339`,
		"lines=x":           `a query string cannot carry`,
	} {
		wantError(t, query, c.DecodeQuery([]byte(query), new(order)), want)
	}
}

// Whatever is accepted must be storable, and stable from then on.
func FuzzDecode(f *testing.F) {
	f.Add(fullOrder)
	f.Add("id=1&tags=a")
	c := codecOf[order]()
	f.Fuzz(func(t *testing.T, input string) {
		_ = c.DecodeQuery([]byte(input), new(order))
		var in, loaded order
		if c.DecodeInput([]byte(input), &in) != nil {
			return
		}
		stored, err := c.Encode(&in)
		if err = errors.Join(err, c.Decode(stored, &loaded)); err != nil {
			t.Fatal(err)
		}
		if again, _ := c.Encode(&loaded); string(again) != string(stored) {
			t.Errorf("%s became %s", stored, again)
		}
	})
}

func BenchmarkDecodeInput(b *testing.B) {
	c, input := codecOf[line](), []byte(`{"sku":"abc","qty":2}`)
	b.ReportAllocs()
	var l line
	for b.Loop() {
		if err := c.DecodeInput(input, &l); err != nil {
			b.Fatal(err)
		}
	}
}
