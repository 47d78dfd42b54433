package postgres

import (
	"strings"
	"testing"
)

func TestTheFormsOfValuesThatJSONBCannotHold(t *testing.T) {
	deep := strings.Repeat("[", maxDepth+1) + strings.Repeat("]", maxDepth+1)
	for value, want := range map[string]string{
		`{"a\u0000":"b\u0000\\u0000"}`:             `{"a␀":"b␀\\u0000"}`,
		`["\ud800","\ud83d\ude00","\u00e9"]`:       "[\"\ufffd\",\"😀\",\"é\"]",
		"\"\xff\"":                                 "\"\ufffd\"",
		`[18446744073709551617,0.10,-1.5E+131071]`: `[18446744073709551617,0.10,-1.5E+131071]`,
		`[1e131072,1e-16384,0e99999999999]`:        `["1e131072","1e-16384","0e99999999999"]`,
		`null`:                                     `null`,
		deep:                                       `"` + deep + `"`,
		deep[1 : len(deep)-1]:                      deep[1 : len(deep)-1],
		"{\"cut\x00":                               `"{\"cut␀"`,
		`1 2`:                                      `"1 2"`,
	} {
		if got := strings.TrimSpace(jsonb([]byte(value))); got != want {
			t.Errorf("%.60s became %.60s, want %.60s", value, got, want)
		}
	}
}
