package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

const diaryPackage = "github.com/shardkeel/shardkeel/tests/faults/diaryworker"

type diary struct {
	Entries []string
	Told    map[string]int
}

func (s *storm) diary(id string) (d diary) {
	s.t.Helper()
	s.get(harness.EntityPath("diary", id), &d)
	return d
}

func TestKeyedAddsCountOnce(t *testing.T) {
	t.Parallel()
	const keys, counters = 1800, 12
	s := newStorm(t, proc.WorkerPackage, "counter")
	told := make([]struct{ Value int }, keys)
	s.through(everyBlow, keys, 24, func(i int) {
		add := s.keyed
		if i%7 == 0 {
			add = s.twice
		}
		s.ok(add(fmt.Sprint("key-", i), "counter", idIn(i%counters, "sum"), "add", "{}"), &told[i])
	})
	for c := range counters {
		id := idIn(c, "sum")
		// The first key's record has outlived every blow.
		var again, total struct{ Value int }
		if s.ok(s.keyed(fmt.Sprint("key-", c), "counter", id, "add", "{}"), &again); again != told[c] {
			t.Errorf("key-%d was told %d, and now %d", c, told[c].Value, again.Value)
		}
		if s.get(harness.EntityPath("counter", id), &total); total.Value != keys/counters {
			t.Errorf("%s is %d after %d keys", id, total.Value, keys/counters)
		}
		seen := map[int]bool{}
		for i := c; i < keys; i += counters {
			if seen[told[i].Value] {
				t.Errorf("two keys of %s were told %d", id, told[i].Value)
			}
			seen[told[i].Value] = true
		}
	}
	s.wantRepeats()
}

func TestSendsArriveOnceAndInOrder(t *testing.T) {
	t.Parallel()
	const turns, perTurn, diaries = 900, 3, 8
	s := newStorm(t, diaryPackage, "diary")
	id := func(n int) string { return idIn(n%diaries, "peer") }
	// Every diary sends to every one, itself included.
	s.through(everyBlow, turns, 16, func(i int) {
		s.ok(s.keyed(fmt.Sprint("key-", i), "diary", id(i), "tell", fmt.Sprintf(`{"to":%q,"times":%d}`, id(i/diaries), perTurn)), nil)
	})
	s.awaitQuiet()
	all, total := map[string]diary{}, 0
	for n := range diaries {
		all[id(n)] = s.diary(id(n))
	}
	for to, d := range all {
		heard := map[string]int{}
		for _, text := range d.Entries {
			from, _, _ := strings.Cut(text, " ")
			if heard[from]++; text != fmt.Sprint(from, " ", heard[from]) {
				t.Fatalf("%s got %q in the place of that sender's message %d", to, text, heard[from])
			}
		}
		for from, sender := range all {
			if heard[from] != sender.Told[to] {
				t.Errorf("%s got %d of the %d messages from %s", to, heard[from], sender.Told[to], from)
			}
		}
		total += len(d.Entries)
	}
	if total != turns*perTurn {
		t.Errorf("%d messages arrived, want %d", total, turns*perTurn)
	}
}

func TestTimersFireOnceAcrossARestart(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	const timers, diaries, spread = 1000, 40, 4 * time.Second
	s := newStorm(t, diaryPackage, "diary", redistest.AppendOnly())
	cancelled := rand.New(rand.NewPCG(s.seed, 1)).Perm(timers)[:timers/2]
	payload := func(i int) string { return fmt.Sprintf(`%d "é☃" <\> %s`, i, strings.Repeat("x", i%100)) }

	// No timer may be due before the last is cancelled. A machine too slow for
	// that starts over on other ids, with more time.
	var first time.Time
	id := func(i int) string { return fmt.Sprint(first.UnixMilli(), "-", i%diaries) }
	allowance := 7 * time.Second
	if harness.Race {
		allowance *= 2
	}
	for ; !time.Now().Before(first); allowance *= 2 {
		first = time.Now().Add(allowance)
		s.through([]blow{kill, resetLink}, timers, 32, func(i int) {
			at := first.Add(spread * time.Duration(i) / timers).Format(time.RFC3339Nano)
			s.ok(s.keyed(fmt.Sprint("set-", i), "diary", id(i), "plan", fmt.Sprintf(`{"name":"t%d","at":%q,"text":%q}`, i, at, payload(i))), nil)
		})
		s.through([]blow{freeze, kill}, len(cancelled), 32, func(n int) {
			i := cancelled[n]
			s.ok(s.keyed(fmt.Sprint("cancel-", i), "diary", id(i), "cancel", fmt.Sprintf(`{"name":"t%d"}`, i)), nil)
		})
	}
	s.restartEverything()
	time.Sleep(time.Until(first))
	over := func() bool { return time.Since(first) > spread }
	for i := 0; i < 2 || !over(); i++ {
		s.strike([]blow{kill, freeze}[i%2], func() bool { return true }, over)
	}

	want := map[string][]string{}
	for i := range timers {
		if !slices.Contains(cancelled, i) {
			want[id(i)] = append(want[id(i)], payload(i))
		}
	}
	// Only once no timer is left can none fire again. No call has woken the diaries so far.
	harness.Eventually(t, "Redis to hold no timer", func(context.Context) error {
		const script = `local n = 0
for _, key in ipairs(redis.call('KEYS', 'shardkeel:{diary:*')) do
  if redis.call('TYPE', key).ok == 'zset' then
    for _, field in ipairs(redis.call('ZRANGE', key, 0, -1)) do
      if field:sub(1, 2) == 'x:' then n = n + 1 end
    end
  end
end
return n`
		if n := s.Redis.MustDo("EVAL", script, 0); n != int64(0) {
			return fmt.Errorf("%v diaries have some", n)
		}
		return nil
	})
	for n := range diaries {
		got := s.diary(id(n)).Entries
		slices.Sort(got)
		if slices.Sort(want[id(n)]); !slices.Equal(got, want[id(n)]) {
			t.Errorf("the timers of %s gave\n%q, want\n%q", id(n), got, want[id(n)])
		}
	}
	s.awaitQuiet()
}
