package link

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func TestFramesTakeWhatHasGathered(t *testing.T) {
	half := strings.Repeat("x", frameBytes/2)
	conditional := envelope("m", "")
	conditional.IfMatch = call.Condition{half}
	for _, tc := range []struct {
		env    *call.Envelope
		frames []int
	}{
		{envelope("m", ""), []int{frameCalls, 3}},
		{envelope("m", half), []int{2, 2, 1}},
		{conditional, []int{2, 2, 1}},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := newConn(nil)
			for _, n := range tc.frames {
				for range n {
					go func() { _, _ = c.call(t.Context(), tc.env, time.Time{}) }()
				}
			}
			synctest.Wait()
			for _, n := range slices.Concat(tc.frames, []int{0}) {
				equal(t, len(c.nextFrame().Calls), n)
				c.frame.reset(releaseCall)
			}
		})
	}
}

func TestCallGivenUpInTheQueueIsNeverSent(t *testing.T) {
	c := newConn(nil)
	_, err := c.call(t.Context(), envelope("m", ""), time.Now())
	equal(t, err, ErrNotSent)
	equal(t, len(c.nextFrame().Calls), 0)
}

func TestFullQueueRefuses(t *testing.T) {
	c := newConn(nil)
	c.queue = make([]*exchange, maxQueued)
	_, err := c.call(t.Context(), envelope("m", ""), time.Time{})
	equal(t, err, ErrNotSent)
}

func TestEachCallEndsAtItsOwnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, began := newConn(nil), time.Now()
		var calls sync.WaitGroup
		for _, allowed := range []time.Duration{time.Minute, time.Second, time.Hour, time.Second + sweepEvery/2} {
			calls.Go(func() {
				_, err := c.call(t.Context(), envelope("m", ""), began.Add(allowed))
				if late := time.Since(began) - allowed; !errors.Is(err, ErrLost) || late < 0 || late > sweepEvery {
					t.Errorf("a call with %v ended %v late, with %v", allowed, late, err)
				}
			})
			synctest.Wait()
		}
		c.nextFrame()
		calls.Wait()
	})
}
