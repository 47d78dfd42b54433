package codec_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
)

type (
	secretive struct {
		Shown  int
		hidden int
	}
	promoted  struct{ Shown int }
	writeOnly int
	tree      map[string]tree
)

func (writeOnly) MarshalText() ([]byte, error) { return nil, nil }

func TestChecks(t *testing.T) {
	_ = secretive{}.hidden
	for i, test := range []struct {
		faults []string
		want   string
	}{
		{codecOf[order]().CheckState(), ""},
		{codecOf[tree]().CheckState(), ""},
		{codecOf[struct{ json.RawMessage }]().CheckState(), ""},
		{codecOf[struct {
			promoted
			_ [0]func()
		}]().CheckState(), ""},
		{codecOf[secretive]().CheckState(), "secretive.hidden is unexported"},
		{codecOf[struct{ A map[string][]*secretive }]().CheckState(), ".A[][].hidden is unexported"},
		{codecOf[struct{ secretive }]().CheckState(), ".secretive.hidden is unexported"},
		{codecOf[struct{ *promoted }]().CheckState(), ".promoted is unexported"},
		{codecOf[struct {
			A int `json:"-"`
		}]().CheckState(), `.A is tagged json:"-"`},
		{codecOf[struct {
			promoted
			Shown string
		}]().CheckState(), ".promoted.Shown has the JSON name of another field"},
		{codecOf[struct {
			time.Time
			N int
		}]().CheckState(), "embedded Time alone"},
		{codecOf[struct{ C chan int }]().CheckState(), ".C is a chan"},
		{codecOf[struct{ F []func() }]().CheckState(), ".F[] is a func"},
		{codecOf[struct{ S fmt.Stringer }]().CheckState(), ".S is the interface fmt.Stringer"},
		{codecOf[struct{ W writeOnly }]().CheckState(), ".W marshals itself, but"},
		{codecOf[map[line]int]().CheckState(), "cannot be JSON names"},
		{codecOf[struct{ time.Month }]().CheckState(), "must be explicitly given a JSON name"},

		{codecOf[secretive]().CheckInput(), ""},
		{codecOf[struct{ C complex128 }]().CheckInput(), ".C is a complex128"},
		{codecOf[struct{ W writeOnly }]().CheckResult(), ""},
		{codecOf[struct{ C chan int }]().CheckResult(), ".C is a chan"},

		{codecOf[*order]().CheckQuery(), ""},
		{codecOf[int]().CheckQuery(), "not a plain struct"},
		{codecOf[struct{ L line }]().CheckQuery(), ".L is required, but"},
		{codecOf[struct {
			A int `json:"_a"`
		}]().CheckQuery(), "reserved"},
	} {
		got := strings.Join(test.faults, "\n")
		if !strings.Contains(got, test.want) || (test.want == "" && got != "") {
			t.Errorf("case %d: got %q, want %q", i, got, test.want)
		}
	}
}
