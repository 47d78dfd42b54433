package codec

import (
	"reflect"
	"strings"
	"testing"
)

func TestAReplacementMayHaveOnlyTheUnknownFieldsThatWereStored(t *testing.T) {
	type item struct {
		Name string `json:"name"`
	}
	type state struct {
		Cents int    `json:"cents"`
		Items []item `json:"items"`
	}
	const stored = `{"cents":"x","note":{"a":1},"items":[{"name":"tag"},{"name":"b","tag":"tag"}]}`
	for given, refusal := range map[string]string{
		`{"cents":1}`: "",
		`{"note":2,"cents":1,"items":[{"name":"a"},{"tag":"t","name":"b"}]}`: "",
		`{"note":2,"cnets":1}`:      `"/cnets"`,
		`{"items":[{"tag":"t"}]}`:   `"/items/0/tag"`,
		`{"note":2,"cents":"more"}`: "cents",
	} {
		c, into := For(reflect.TypeFor[state]()), new(state)
		from, err := c.DecodeReplacement([]byte(given), []byte(stored), into)
		if refusal != "" {
			if err == nil || !strings.Contains(err.Error(), refusal) {
				t.Errorf("%s gives %v, and not %s", given, err, refusal)
			}
		} else if kept, failure := c.EncodeState(into, from); err != nil || failure != nil || into.Cents != 1 || strings.Contains(given, "tag") != strings.Contains(string(kept), "tag") {
			t.Errorf("%s is stored as %s: %v, %v", given, kept, err, failure)
		}
	}
}
