package storagetest

import (
	"slices"
	"strconv"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
)

func testPermits(f Fixture) {
	holds := func(lasts time.Duration, counters ...string) (holds []storage.Hold) {
		for _, name := range counters {
			holds = append(holds, storage.Hold{Counter: name, Limit: len(name), For: lasts})
		}
		return holds
	}
	step := func(steps ...storage.PermitStep) []int {
		full, err := f.S.StepPermits(f.T.Context(), steps)
		f.OK(err)
		return full
	}
	take := func(permit string, counters ...string) storage.PermitStep {
		return storage.PermitStep{Permit: permit, Take: true, Holds: holds(time.Hour, counters...)}
	}
	set := func(permit string, lasts time.Duration, counters ...string) storage.PermitStep {
		return storage.PermitStep{Permit: permit, Holds: holds(lasts, counters...)}
	}
	// A counter's limit is the length of its name.
	f.Equal("a take and its repeat", step(take("p", "aa", "b"), take("p", "aa", "b")), []int{-1, -1})
	f.Equal("one that a counter refuses takes no other", step(take("q", "aa", "b"), take("r", "aa"), take("s", "aa")), []int{1, -1, 0})
	f.Equal("an end and its repeat free one place", step(set("p", 0, "aa"), set("p", 0, "aa"), take("s", "aa"), take("t", "aa")), []int{-1, -1, -1, 0})
	f.Equal("a late renewal takes none", step(set("q", time.Hour, "c"), take("u", "c")), []int{-1, -1})

	step(set("p", time.Millisecond, "b"), set("r", time.Millisecond, "aa"), set("r", time.Hour, "aa"))
	for deadline := time.Now().Add(10 * time.Second); step(take("q", "b"))[0] >= 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			f.T.Fatal("a hold does not lapse")
		}
	}
	f.Equal("one that was renewed stays", step(take("t", "aa")), []int{0})

	var most []storage.PermitStep
	for i := range storage.MaxPermitSteps {
		most = append(most, take(strconv.Itoa(i), "www", "xxxx", "yyyy", "zzzz"))
	}
	f.Equal("the largest batch", step(most...), append([]int{-1, -1, -1}, slices.Repeat([]int{0}, len(most)-3)...))
}
