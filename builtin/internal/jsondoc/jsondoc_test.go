package jsondoc_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/builtin/internal/jsondoc"
)

func TestMerge(t *testing.T) {
	for _, test := range [][3]string{
		// The cases of RFC 7396, appendix A.
		{`{"a":"b"}`, `{"a":"c"}`, `{"a":"c"}`},
		{`{"a":"b"}`, `{"b":"c"}`, `{"a":"b","b":"c"}`},
		{`{"a":"b"}`, `{"a":null}`, `{}`},
		{`{"a":"b","b":"c"}`, `{"a":null}`, `{"b":"c"}`},
		{`{"a":["b"]}`, `{"a":"c"}`, `{"a":"c"}`},
		{`{"a":"c"}`, `{"a":["b"]}`, `{"a":["b"]}`},
		{`{"a":{"b":"c"}}`, `{"a":{"b":"d","c":null}}`, `{"a":{"b":"d"}}`},
		{`{"a":[{"b":"c"}]}`, `{"a":[1]}`, `{"a":[1]}`},
		{`["a","b"]`, `["c","d"]`, `["c","d"]`},
		{`{"a":"b"}`, `["c"]`, `["c"]`},
		{`{"a":"foo"}`, `null`, `null`},
		{`{"a":"foo"}`, `"bar"`, `"bar"`},
		{`{"e":null}`, `{"a":1}`, `{"e":null,"a":1}`},
		{`[1,2]`, `{"a":"b","c":null}`, `{"a":"b"}`},
		{`{}`, `{"a":{"bb":{"ccc":null}}}`, `{"a":{"bb":{}}}`},

		{`null`, `{"a":1}`, `{"a":1}`},
		{`{}`, ` { "a" : [ {"b": null} ] } `, `{"a":[{"b":null}]}`},
		{`{"\u00e9":1,"n":1.10}`, `{"é":12345678901234567890123}`, `{"\u00e9":12345678901234567890123,"n":1.10}`},
		{
			`{"a":1,"b":2,"c":3,"d":4,"e":5,"f":6,"g":7,"h":8,"i":9}`, `{"a":null,"z":0,"i":null,"e":0}`,
			`{"b":2,"c":3,"d":4,"e":0,"f":6,"g":7,"h":8,"z":0}`,
		},
	} {
		if got, err := jsondoc.Merge([]byte(test[0]), []byte(test[1])); err != nil || string(got) != test[2] {
			t.Errorf("%s with %s: got %s, %v; want %s", test[0], test[1], got, err, test[2])
		}
	}
}

// patchCases are a document, operations, and the result or a part of the error.
var patchCases = [][3]string{
	// The cases of RFC 6902, appendix A.
	{`{"foo":"bar"}`, `{"op":"add","path":"/baz","value":"qux"}`, `{"foo":"bar","baz":"qux"}`},
	{`{"foo":["bar","baz"]}`, `{"op":"add","path":"/foo/1","value":"qux"}`, `{"foo":["bar","qux","baz"]}`},
	{`{"baz":"qux","foo":"bar"}`, `{"op":"remove","path":"/baz"}`, `{"foo":"bar"}`},
	{`{"foo":["bar","qux","baz"]}`, `{"op":"remove","path":"/foo/1"}`, `{"foo":["bar","baz"]}`},
	{`{"baz":"qux","foo":"bar"}`, `{"op":"replace","path":"/baz","value":"boo"}`, `{"baz":"boo","foo":"bar"}`},
	{`{"foo":{"waldo":"fred"},"qux":{}}`, `{"op":"move","from":"/foo/waldo","path":"/qux/thud"}`, `{"foo":{},"qux":{"thud":"fred"}}`},
	{`["all","grass","cows","eat"]`, `{"op":"move","from":"/1","path":"/3"}`, `["all","cows","eat","grass"]`},
	{`{"foo":["a",2]}`, `{"op":"test","path":"/foo/1","value":2}`, `{"foo":["a",2]}`},
	{`{"baz":"qux"}`, `{"op":"test","path":"/baz","value":"bar"}`, `operation 0 (test "/baz"): the value differs`},
	{`{}`, `{"op":"add","path":"/child","value":{"grandchild":{}}}`, `{"child":{"grandchild":{}}}`},
	{`{}`, `{"op":"add","path":"/baz","value":"qux","xyz":123,"from":1}`, `{"baz":"qux"}`},
	{`{}`, `{"op":"add","path":"/baz/bat","value":"qux"}`, `no value at "/baz"`},
	{`{}`, `{"op":"add","path":"/baz","value":"qux","op":"remove"}`, `duplicate`},
	{`{"/":9,"~1":10}`, `{"op":"test","path":"/~01","value":10}`, `{"/":9,"~1":10}`},
	{`{"/":9,"~1":10}`, `{"op":"test","path":"/~01","value":"10"}`, `differs`},
	{`["bar"]`, `{"op":"add","path":"/-","value":["abc"]}`, `["bar",["abc"]]`},

	{`null`, `{"op":"test","path":"","value":null},{"op":"add","path":"","value":6}`, `6`},
	{`5`, `{"op":"replace","path":"","value":null}`, `null`},
	{`5`, `{"op":"add","path":"/a","value":1}`, `neither an object nor an array`},
	{`5`, `{"op":"remove","path":""}`, `no document`},
	{`5`, ``, `5`},
	{`{}`, `{"op":"test","path":"/a","value":null}`, `no value at "/a"`},
	{`{}`, `{"op":"replace","path":"/a","value":1}`, `no value at "/a"`},
	{`{}`, `{"op":"add","path":"/","value":{}},{"op":"add","path":"//a~1\"","value":null}`, `{"":{"a/\"":null}}`},
	{`{"a":[1]}`, `{"op":"copy","from":"/a","path":"/b"},{"op":"replace","path":"/b/0","value":2}`, `{"a":[1],"b":[2]}`},
	{`{"a":1}`, `{"op":"copy","from":"","path":"/b"}`, `{"a":1,"b":{"a":1}}`},
	{`{"a":{"b":1}}`, `{"op":"move","from":"/a","path":""}`, `{"b":1}`},
	{`{"a":1,"b":2}`, `{"op":"move","from":"/a","path":"/a"}`, `{"a":1,"b":2}`},
	{`{"a":1}`, `{"op":"move","from":"/a","path":"/ab"}`, `{"ab":1}`},
	{`{"a":{}}`, `{"op":"move","from":"/a","path":"/a/b"}`, `into itself`},
	{`{"a":1,"b":"é"}`, `{"op":"test","path":"","value":{"b":"\u00e9","a":1.0}}`, `{"a":1,"b":"é"}`},
	{`{"a":1,"b":2}`, `{"op":"remove","path":"/a"},{"op":"test","path":"","value":{"b":2}}`, `{"b":2}`},
	{`[1,2]`, `{"op":"remove","path":"/01"}`, `no value`},
	{`[1,2]`, `{"op":"remove","path":"/-1"}`, `no value`},
	{`[1,2]`, `{"op":"replace","path":"/-","value":0}`, `no value`},
	{`[1,2]`, `{"op":"add","path":"/2","value":0},{"op":"add","path":"/4","value":0}`, `operation 1 (add "/4"): the index`},
	{`{}`, `{"op":"add","path":"/a"}`, `needs a "value"`},
	{`{}`, `{"op":"add","value":1}`, `needs the string "path"`},
	{`{}`, `{"op":"copy","path":"/a"}`, `needs the string "from"`},
	{`{}`, `{"op":"remove","path":"a"}`, `start with "/"`},
	{`{}`, `{"op":"remove","path":"/~2"}`, `start with "/"`},
	{`{}`, `{"op":"Add","path":""}`, `"op" is "Add"`},
	{`{}`, `null`, `operation 0: it must be an object`},
}

func TestPatch(t *testing.T) {
	for _, test := range patchCases {
		got, err := jsondoc.Patch([]byte(test[0]), []byte("["+test[1]+"]"))
		ok := string(got) == test[2]
		if !json.Valid([]byte(test[2])) {
			ok = err != nil && strings.Contains(err.Error(), test[2])
		}
		if !ok {
			t.Errorf("%s with %s: got %s, %v; want %s", test[0], test[1], got, err, test[2])
		}
	}
}

func TestNumbersAreComparedExactly(t *testing.T) {
	classes := [][]string{
		{"0", "-0", "0.00", "0e99"},
		{"100", "1e2", "1.00E+2", "1000e-1", "0.01e4"},
		{"-100"},
		{"0.01", "1e-2"},
		{"9007199254740992"},
		{"9007199254740993"},
		{"1e999999999", "10e999999998"},
		{"1e99999999999999999999"},
		{"1"},
	}
	for i, as := range classes {
		for j, bs := range classes {
			for _, a := range as {
				for _, b := range bs {
					_, err := jsondoc.Patch([]byte(a), fmt.Appendf(nil, `[{"op":"test","path":"","value":%s}]`, b))
					if (err == nil) != (i == j) {
						t.Errorf("%s against %s: %v", a, b, err)
					}
				}
			}
		}
	}
}

func TestCostlyPatchesAreRefused(t *testing.T) {
	repeat := func(item string, n int) string { return "[" + strings.Repeat(item+",", n) + item + "]" }
	for name, test := range map[string][2]string{
		"doubling":  {`[0]`, repeat(`{"op":"copy","from":"","path":"/-"}`, 60)},
		"shifting":  {repeat("0", 100_000), repeat(`{"op":"add","path":"/0","value":0}`, 2000)},
		"testing":   {"1." + strings.Repeat("0", 1<<20), repeat(`{"op":"test","path":"","value":1}`, 2000)},
		"deepening": {`{}`, repeat(`{"op":"copy","from":"","path":"/a"}`, 1000)},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := jsondoc.Patch([]byte(test[0]), []byte(test[1]))
		runtime.ReadMemStats(&after)
		if spent := (after.TotalAlloc - before.TotalAlloc) >> 20; !errors.Is(err, jsondoc.ErrTooLarge) || spent > 32 {
			t.Errorf("%s: got %v after allocating %d MiB", name, err, spent)
		}
	}
}

func FuzzPatch(f *testing.F) {
	for _, test := range patchCases {
		f.Add([]byte(test[0]), []byte("["+test[1]+"]"))
	}
	f.Fuzz(func(t *testing.T, document, patch []byte) {
		for _, apply := range []func(document, patch []byte) ([]byte, error){jsondoc.Patch, jsondoc.Merge} {
			if got, err := apply(document, patch); err == nil && !json.Valid(got) {
				t.Errorf("the result %s is not JSON", got)
			}
		}
	})
}

func TestADeepDocumentCanBePatchedButNotDeepened(t *testing.T) {
	nest := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	document := []byte(`{"deep":` + nest(6000) + `,"n":1}`)
	if got, err := jsondoc.Patch(document, []byte(`[{"op":"remove","path":"/n"}]`)); err != nil || string(got) != `{"deep":`+nest(6000)+`}` {
		t.Errorf("a smaller document was refused: %v", err)
	}
	double := `{"op":"copy","from":"/deep","path":"/deep` + strings.Repeat("/0", 6000) + `"}`
	for _, patch := range []string{
		`[{"op":"add","path":"/deep/-","value":` + nest(6000) + `}]`,
		`[` + double + `,{"op":"copy","from":"/deep","path":"/n"},{"op":"replace","path":"","value":1}]`,
	} {
		if _, err := jsondoc.Patch(document, []byte(patch)); !errors.Is(err, jsondoc.ErrTooLarge) {
			t.Errorf("%.60s gave %v", patch, err)
		}
	}
}
