package faults

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

const bookPackage = "github.com/shardkeel/shardkeel/tests/faults/bookworker"

func (s *storm) orders() []any { return s.Redis.MustDo("KEYS", "*:order").([]any) }

func (s *storm) usedMemory() int {
	s.t.Helper()
	_, rest, _ := strings.Cut(s.Redis.MustDo("INFO", "memory").(string), "used_memory:")
	used, err := strconv.Atoi(strings.Fields(rest)[0])
	if err != nil {
		s.t.Fatal(err)
	}
	return used
}

// fillBook adds so many times 4,000 lines.
func (s *storm) fillBook(id string, times int, ttl time.Duration) {
	for n := range times {
		s.ok(s.keyed(fmt.Sprint(n), "book", id, "fill", fmt.Sprintf(`{"lines":4000,"ttl_ms":%d}`, ttl.Milliseconds())), nil)
	}
}

// awaitSwept waits until no book has a row or an entry, and Redis has given back most of what it took between two readings.
func (s *storm) awaitSwept(before, filled int) {
	s.t.Helper()
	// The sweep's own end is cheaper to watch than its rows.
	for last := filled; len(s.orders()) > 0; last = s.usedMemory() {
		s.await("the sweep to go on", func() bool { return len(s.orders()) == 0 || s.usedMemory() < last-64<<10 })
	}
	if left := s.stored("w:", "g:"); len(left) > 0 {
		s.t.Errorf("%d fields are left, such as %q", len(left), left[0])
	}
	s.await("Redis to give the memory back", func() bool { return s.usedMemory()-before < (filled-before)/5 })
	s.t.Logf("Redis used %d KiB, with the rows %d, and afterwards %d", before>>10, filled>>10, s.usedMemory()>>10)
}

func TestAnAcknowledgedLineIsInItsLedgerOnceAndInTheIndexAtOnce(t *testing.T) {
	t.Parallel()
	s := newStorm(t, bookPackage, "book")
	var mu sync.Mutex
	// told has each book's acknowledged lines, as their numbers and values.
	told := map[string][][2]int64{}
	s.through([]blow{kill, kill, kill}, 450, 8, func(i int) {
		// Callers share two books. In any other, no later write can hide an entry that is late.
		id := []string{"shared", "common", fmt.Sprint(i)}[i%3]
		mu.Lock()
		earlier := told[id]
		mu.Unlock()
		var n int64
		s.ok(s.keyed(fmt.Sprint(i), "book", id, "write", fmt.Sprint(i)), &n)
		if got, refusal := s.latest("book=" + id); got[id] < n || len(got) != 1 {
			t.Errorf("after line %d of %s the index has %v %s", n, id, got, refusal)
		}
		if slices.ContainsFunc(earlier, func(line [2]int64) bool { return line[0] >= n }) {
			t.Errorf("%s got line %d after it had acknowledged %v", id, n, earlier)
		}
		mu.Lock()
		defer mu.Unlock()
		told[id] = append(told[id], [2]int64{n, int64(i)})
	})
	for id, want := range told {
		slices.SortFunc(want, func(a, b [2]int64) int { return int(a[0] - b[0]) })
		var got [][2]int64
		s.get(harness.EntityPath("book", id)+"/lines", &got)
		if !slices.Equal(got, want) || got[len(got)-1][0] != int64(len(got)) {
			t.Errorf("%s has the lines %v, and acknowledged %v", id, got, want)
		}
	}
	s.wantRepeats()
}

func TestADeletedEntitysRowsAreSweptThroughAKill(t *testing.T) {
	t.Parallel()
	s := &storm{rig: newRig(t, redistest.Real(t, redistest.NoAppendOnly()), "SHARDKEEL_DURABILITY=none", "SHARDKEEL_LEASE_TTL=3s")}
	s.program, s.typ = bookPackage, "book"
	s.startWorker()
	s.Settle()
	w, before := s.workers[0], s.usedMemory()
	s.fillBook("large", 25, 0)
	filled, steps := s.usedMemory(), 0 // The proxy matches under its lock.
	midway := w.redis.Inject(redistest.Rule{Action: redistest.HoldReply, Match: func(c redistest.Command) bool {
		if !harness.IsSweepStep(c) {
			return false
		}
		steps++
		return steps >= 100
	}})
	s.await("the delete", func() bool { return s.gateway(1).Delete("book", "large").Status == http.StatusNoContent })
	midway.Wait()
	s.kill(w)
	midway.Release()
	if left := s.Redis.MustDo("ZCARD", s.orders()[0]).(int64); left < 1000 || left > 99_000 {
		t.Fatalf("the kill came with %d of 100,000 rows left", left)
	}

	// Nothing calls the book, so the next owner must find the sweep by itself.
	s.revive(w)
	s.awaitSwept(before, filled)
	if left := s.stored("e:", "x:"); len(left) > 0 {
		t.Errorf("the fields %q are left", left)
	}
}

func TestAFullRedisFreesDeletedAndExpiredRows(t *testing.T) {
	t.Parallel()
	s := &storm{rig: newRig(t, redistest.Real(t, redistest.NoAppendOnly()), "SHARDKEEL_DURABILITY=none", "SHARDKEEL_LEASE_TTL=5s")}
	s.program, s.typ = bookPackage, "book"
	s.startWorker()
	s.Settle()
	before := s.usedMemory()
	s.fillBook("deleted", 4, 0)
	s.fillBook("expiring", 1, 3*time.Second)
	filled := s.usedMemory()
	s.fill()
	s.gateway(1).Command("book", "deleted", "write", "1").WantRefusal(t, http.StatusServiceUnavailable, "unavailable")

	s.await("rows to expire", func() bool {
		time.Sleep(100 * time.Millisecond) // The search stops Redis for a while.
		return len(s.stored("w:expiring")) == 0
	})
	for i, id := range []string{"deleted", "expiring"} {
		if got, refusal := s.latest(""); len(got) != 2-i {
			t.Errorf("after %d deletes the index has %v %s", i, got, refusal)
		}
		s.await("the delete", func() bool { return s.gateway(1).Delete("book", id).Status == http.StatusNoContent })
	}
	s.awaitSwept(before, filled)
}
