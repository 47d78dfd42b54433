package memory

import (
	"math"
	"runtime/debug"
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

func TestTheLimitIsGosOrElseTheCgroups(t *testing.T) {
	const none, giga = math.MaxInt64, 1_000_000_000
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	for _, c := range []struct {
		variable    string
		own, cgroup int64
		want        Limit
		collector   int64
	}{
		{"", none, 0, Limit{}, none},
		{"", none, 10 * giga, Limit{9 * giga, "cgroup"}, 9 * giga},
		{"off", none, 10 * giga, Limit{9 * giga, "cgroup"}, none},
		{"", giga, 10 * giga, Limit{giga, "GOMEMLIMIT"}, giga},
	} {
		t.Setenv("GOMEMLIMIT", c.variable)
		debug.SetMemoryLimit(c.own)
		got := adopt(func() (uint64, error) {
			if c.cgroup == 0 {
				return 0, memlimit.ErrNoLimit
			}
			return uint64(c.cgroup), nil
		})
		if collector := debug.SetMemoryLimit(-1); got != c.want || collector != c.collector {
			t.Errorf("%+v: got %+v, and the collector has %d", c, got, collector)
		}
	}
}
