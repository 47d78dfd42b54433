package harness

import (
	"slices"
	"strconv"
	"strings"
)

// Sum adds up the series of one name, in the text of /metrics, that have all
// the labels, each written as `type="counter"`. It reports whether there is any.
func Sum(text, name string, labels ...string) (sum float64, found bool) {
	for line := range strings.Lines(text) {
		rest, ok := strings.CutPrefix(strings.TrimSpace(line), name)
		if !ok || strings.IndexAny(rest, "{ ") != 0 {
			continue
		}
		lacks := func(label string) bool {
			return !strings.Contains(rest, "{"+label) && !strings.Contains(rest, ","+label)
		}
		value, err := strconv.ParseFloat(rest[strings.LastIndexByte(rest, ' ')+1:], 64)
		if err == nil && !slices.ContainsFunc(labels, lacks) {
			sum, found = sum+value, true
		}
	}
	return sum, found
}
