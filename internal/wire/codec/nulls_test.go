package codec

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

type nullable struct {
	A    *int                 `json:"a"`
	Next *nullable            `json:"next"`
	List []*nullable          `json:"list"`
	Map  map[string]*nullable `json:"map"`
	Any  any                  `json:"any"`
	Raw  json.RawMessage      `json:"raw"`
	Open *struct {
		A    *int           `json:"a"`
		Rest map[string]any `json:",embed"`
	} `json:"open"`
}

func TestWithoutNulls(t *testing.T) {
	c := For(reflect.TypeFor[nullable]())
	for _, test := range []struct{ in, typed, untyped string }{
		{`{"a":null}`, `{}`, `{}`},
		{`{"a":null,"other":null}`, `{}`, `{}`},
		{`{"next": null, "any": null, "a": 1, "raw": null, "map": {}}`, `{"a": 1, "map": {}}`, `{"a": 1, "map": {}}`},
		{`{"raw":null,"next":{"\u0061":null,"next":{"a":2,"map":null}}}`, `{"next":{"next":{"a":2}}}`, `{"next":{"next":{"a":2}}}`},
		{`{"list":[null,{"a":null}]}`, `{"list":[null,{}]}`, `{"list":[null,{}]}`},
		{`{"map":{"x":null,"y":{"a":null}}}`, `{"map":{"x":null,"y":{}}}`, `{"map":{"y":{}}}`},
		{`{"any":{"x":null},"raw":[{"x":null}]}`, `{"any":{"x":null},"raw":[{"x":null}]}`, `{"any":{},"raw":[{}]}`},
		{`{"open":{"a":null,"x":null}}`, `{"open":{"x":null}}`, `{"open":{}}`},
		{`{"any":"null"}`, `{"any":"null"}`, `{"any":"null"}`},
		{`{"a":null`, `{"a":null`, `{"a":null`},
		{`{"a":null,}`, `{"a":null,}`, `{"a":null,}`},
		{`{"a":null} 1`, `{"a":null} 1`, `{"a":null} 1`},
		{`null`, `null`, `null`},
	} {
		if got := c.WithoutNulls([]byte(test.in)); string(got) != test.typed {
			t.Errorf("%s gives %s by its type, want %s", test.in, got, test.typed)
		}
		if got := WithoutNulls([]byte(test.in)); string(got) != test.untyped {
			t.Errorf("%s gives %s with no type, want %s", test.in, got, test.untyped)
		}
	}

	const depth = 9999
	nest := func(inner string) string {
		return strings.Repeat(`{"next":`, depth) + inner + strings.Repeat("}", depth)
	}
	if got := c.WithoutNulls([]byte(nest(`{"a":null}`))); string(got) != nest(`{}`) {
		t.Error("a null that lies deep was kept")
	}
	for _, in := range [][]byte{[]byte(`{"a":1}`), []byte(`a=null`), nil} {
		if n := testing.AllocsPerRun(10, func() { c.WithoutNulls(in) }); n != 0 {
			t.Errorf("%s takes %v allocations", in, n)
		}
	}
}
