package dedupe

import (
	"strconv"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Fingerprints are stored, so a library that formats JSON otherwise would turn replays into mismatches.
func TestTheTextOfAFingerprintNeverChanges(t *testing.T) {
	for input, want := range map[string]string{
		``: `{}`,
		` { "b" : [ 1 , {"z":null, "a":true} ], "a": "" }`: `{"a":"","b":[1,{"a":true}]}`,
		`[null]`:                           `[null]`,
		`[1.0, 1e2, -0, 9007199254740993]`: `[1.0,1e2,-0,9007199254740993]`,
		`"\u00e9\/<\n\u0001"`:              `"é/<\n\u0001"`,
		`{"é":1,"Z":2,"a":3}`:              `{"Z":2,"a":3,"é":1}`,
		`{"a":`:                            `{"a":`,
	} {
		m := &Request{Request: &call.Request{Method: "add", Key: call.Key{Value: "k"}, Input: []byte(input)}}
		if got := m.Print(); got != strconv.FormatUint(xxhash.Sum64String("add false"+want), 36) {
			t.Errorf("%s is not hashed as %s", input, want)
		}
	}
}

func TestAnAnswerWhosePrintHasNullsOrIsAbsentMatchesItsCall(t *testing.T) {
	m := &Request{Request: &call.Request{Method: "add", Key: call.Key{Value: "k"}, Input: []byte(`{"z":null, "a":1}`)}}
	for text, want := range map[string]bool{`{"a":1}`: true, `{"a":1,"z":null}`: true, `{"a":2}`: false} {
		if got := m.repeats(&record.Answer{Print: strconv.FormatUint(xxhash.Sum64String("add false"+text), 36)}); got != want {
			t.Errorf("the print of %s matches: %v", text, got)
		}
	}
	if !m.repeats(new(record.Answer)) {
		t.Error("no print does not match")
	}
}
