package link

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardkeel/shardkeel/internal/call"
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
					go func() { _, _ = c.call(t.Context(), tc.env, nil) }()
				}
			}
			synctest.Wait()
			for _, n := range slices.Concat(tc.frames, []int{0}) {
				equal(t, len(c.nextFrame().Calls), n)
			}
		})
	}
}

func TestCallGivenUpInTheQueueIsNeverSent(t *testing.T) {
	c := newConn(nil)
	_, err := c.call(t.Context(), envelope("m", ""), time.After(0))
	equal(t, err, ErrNotSent)
	equal(t, len(c.nextFrame().Calls), 0)
}

func TestFullQueueRefuses(t *testing.T) {
	c := newConn(nil)
	c.queue = make([]*exchange, maxQueued)
	_, err := c.call(t.Context(), envelope("m", ""), nil)
	equal(t, err, ErrNotSent)
}
