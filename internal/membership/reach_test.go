package membership_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

func TestUnreachable(t *testing.T) {
	// Members are letters, in upper case if marked already. A report is
	// "observer:failing", and a gateway's observer is a digit.
	for name, c := range map[string]struct{ members, reports, want string }{
		"one worker of two others is not most":   {"abc", "a:c", ""},
		"both others are":                        {"abc", "a:c b:c", "c"},
		"one gateway of two is not most":         {"abc", "1:c 2:", ""},
		"two gateways of three are":              {"abc", "1:c 2:c 3:", "c"},
		"the minorities do not add up":           {"abc", "a:c 1:c 2:", ""},
		"a former member has no say":             {"abc", "a:c z:c", ""},
		"a lone worker is never unreachable":     {"a", "1:a", ""},
		"never more than half":                   {"abcde", "1:abcde", "ab"},
		"the most accused go first":              {"abc", "1:abc a:c", "c"},
		"among equals the choice holds still":    {"aB", "a:b b:a", "b"},
		"a member is back when reports are gone": {"abC", "1:", ""},
	} {
		var live []*record.Member
		for _, letter := range strings.Split(c.members, "") {
			uid := strings.ToLower(letter)
			live = append(live, &record.Member{UID: uid, Standing: record.Standing{Status: record.Up, Unreachable: uid != letter}})
		}
		var reports []storage.Report
		for report := range strings.FieldsSeq(c.reports) {
			observer, failing, _ := strings.Cut(report, ":")
			reports = append(reports, storage.Report{Observer: observer, Gateway: observer < "a", Failing: strings.Split(failing, "")})
		}
		if got := strings.Join(slices.Sorted(maps.Keys(membership.Unreachable(live, reports))), ""); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
