package call

import (
	"strings"
	"testing"
)

func TestTooDeep(t *testing.T) {
	around := func(depth int, value string) string {
		return strings.Repeat(`{"a":`, depth) + value + strings.Repeat("}", depth)
	}
	brackets := strings.Repeat("[", 2*MaxDepth)
	for value, want := range map[string]bool{
		around(MaxDepth, "1"):                         false,
		around(MaxDepth, "[]"):                        true,
		around(1, `"\"`+brackets+`"`):                 false,
		`["\\",` + around(MaxDepth, "1") + "]":        true,
		"[" + strings.Repeat("{},", MaxDepth) + "{}]": false,
	} {
		if got := TooDeep([]byte(value)); got != want {
			t.Errorf("TooDeep(%.20s…, %d bytes) = %v", value, len(value), got)
		}
	}
}
