package dispatch

import (
	"strings"
	"sync"
	"testing"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func TestBudget(t *testing.T) {
	_, err := NewSet(Options{Budget: 10})
	wantError(t, err, "of a budget of 10")

	s := newSet(t, Options{Budget: 120, Sizes: map[string]int{Default: 10, Ingest: 1, CPU: 1}})
	spec := Spec{Name: "mail", Concurrency: 10, Queue: 1}
	first, releaseFirst, _ := s.Acquire(spec, "a")
	second, releaseSecond, _ := s.Acquire(spec, "b")
	if first != second {
		t.Error("one name gave two dispatchers")
	}
	_, _, err = s.Acquire(Spec{Name: "mail", Concurrency: 2, Queue: 1}, "c")
	wantError(t, err, "concurrency 10 and queue 1 for a, but 2 and 1 for c")
	_, unpin, _ := s.Acquire(Spec{Pinned: true}, "d")
	unreserve, _ := s.Reserve("e", 5)
	releaseFirst()
	releaseFirst()
	_, err = s.Reserve("f", 5)
	wantError(t, err, "f needs 5 of the dispatcher budget, and 4 is left: 120 - 100 standard - 10 custom - 1 pinned - 5 routees")

	releaseSecond()
	unpin()
	unreserve()
	if _, err := s.Reserve("g", 20); err != nil {
		t.Errorf("after every release: %v", err)
	}
	_, _, err = s.Acquire(Spec{Pinned: true}, "h")
	wantError(t, err, "0 is left")
}

func TestBadSpecs(t *testing.T) {
	s := newSet(t, Options{})
	for spec, text := range map[Spec]string{
		{Name: Control}:                       "reserved",
		{Name: CPU, Concurrency: 1, Queue: 1}: "standard",
		{Concurrency: 1, Queue: 1}:            "must match",
		{Name: "a", Queue: 1}:                 "concurrency of 0",
		{Name: "a", Concurrency: 1}:           "queue of 0",
	} {
		_, _, err := s.Acquire(spec, "test")
		wantError(t, err, text)
	}
}

func TestSettingsFitTheStandardDispatchers(t *testing.T) {
	sum := 0
	for _, spec := range standard(4096) {
		sum += spec.Concurrency
		_, loadErr := config.LoadWorker(config.Env{}.With("DISPATCHER_SIZES", spec.Name+":3"))
		_, setErr := NewSet(Options{Sizes: map[string]int{spec.Name: 3}})
		if refused := spec.Name == Control; (loadErr != nil) != refused || (setErr != nil) != refused {
			t.Errorf("sizing %s: %v; %v", spec.Name, loadErr, setErr)
		}
	}
	if left := newSet(t, Options{}).budget - sum; left < 6*1024 {
		t.Errorf("the largest machine has %d of the budget left", left)
	}
}

func TestStats(t *testing.T) {
	s, gate := newSet(t, Options{}), make(chan struct{})
	var wg sync.WaitGroup
	defer wg.Wait()
	defer close(gate)
	s.Control(&wg, func() { <-gate })
	acquire(t, s, Spec{Pinned: true})
	busy := acquire(t, s, Spec{Pinned: true})
	for range 2 {
		busy.Resubmit(Func(func(*Slot) { <-gate }))
	}
	got := map[string]admin.DispatcherStats{}
	for _, d := range s.Stats() {
		got[d.Name] = d
	}
	if c, p := got[Control], got["test"]; len(got) != 9 || c.Running != 1 || c.Health != admin.Healthy ||
		!p.Pinned || p.Concurrency != 2 || p.Running != 1 || p.Queued != 1 || p.Health != admin.Saturated {
		t.Errorf("got %+v", got)
	}
}
