package builtin

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

func at(millis int64) time.Time { return time.UnixMilli(1_800_000_000_000 + millis).UTC() }

func codeOf(err error) string {
	if e, ok := errors.AsType[*sk.Error](err); ok {
		return e.Code
	}
	return ""
}

func TestLockOverTime(t *testing.T) {
	var l lockState
	for i, step := range []struct {
		now          int64
		in           any
		token, until int64
		code         string
	}{
		{0, ReleaseInput{"a", 0}, 0, 0, "lock_lost"},
		{0, AcquireInput{"", 1}, 0, 0, "invalid_input"},
		{0, AcquireInput{strings.Repeat("a", 257), 1}, 0, 0, "invalid_input"},
		{0, AcquireInput{"a", 0}, 0, 0, "invalid_input"},
		{0, AcquireInput{"a", math.MaxInt64}, 0, 0, "invalid_input"},
		{0, AcquireInput{"a", 100}, 1, 100, ""},
		{99, AcquireInput{"b", 100}, 0, 0, "lock_held"},
		{99, AcquireInput{"a", 100}, 0, 0, "lock_held"},
		{99, RenewInput{"b", 1, 100}, 0, 0, "lock_lost"},
		{99, RenewInput{"a", 1, -1}, 0, 0, "invalid_input"},
		{99, RenewInput{"a", 1, 100}, 1, 199, ""},
		{199, RenewInput{"a", 1, 100}, 0, 0, "lock_lost"},
		{199, ReleaseInput{"a", 1}, 0, 0, "lock_lost"},
		{199, AcquireInput{"a", 100}, 2, 299, ""},
		{200, ReleaseInput{"a", 1}, 0, 0, "lock_lost"},
		{200, ReleaseInput{"a", 2}, 0, 0, ""},
		{200, ReleaseInput{"a", 2}, 0, 0, "lock_lost"},
		{200, AcquireInput{"b", 1}, 3, 201, ""},
	} {
		var got Lease
		var err error
		switch in := step.in.(type) {
		case AcquireInput:
			got, err = l.acquire(at(step.now), in)
		case RenewInput:
			got, err = l.renew(at(step.now), in)
		case ReleaseInput:
			err = l.release(at(step.now), in)
		}
		if codeOf(err) != step.code || got.Token != step.token || got.Token > 0 && !got.ExpiresAt.Equal(at(step.until)) {
			t.Errorf("step %d: got %+v, %v", i, got, err)
		}
	}
}

func TestBucketOverTime(t *testing.T) {
	var b bucketState
	for i, step := range []struct {
		now, capacity int64
		refill        float64
		cost          int64
		want          Allowance
		code          string
	}{
		{0, 0, 1, 0, Allowance{}, "invalid_input"},
		{0, maxCapacity + 1, 1, 1, Allowance{}, "invalid_input"},
		{0, 3, 0, 1, Allowance{}, "invalid_input"},
		{0, 3, 1, -1, Allowance{}, "invalid_input"},
		{0, 3, 1, 4, Allowance{}, "invalid_input"},
		{0, 3, 10, 2, Allowance{true, 1, 0}, ""},
		{0, 3, 10, 2, Allowance{false, 1, 100}, ""},
		{100, 3, 10, 2, Allowance{true, 0, 0}, ""},
		{0, 3, 10, 1, Allowance{false, 0, 100}, ""}, // the clock went back
		{100, 3, 3, 1, Allowance{false, 0, 334}, ""},
		{434, 3, 3, 1, Allowance{true, 0, 0}, ""},
		{434, 5, 3, 0, Allowance{true, 2, 0}, ""},
		{434, 1, 5e-324, 1, Allowance{false, 0, longestWait.Milliseconds()}, ""},
		{434, 1, math.MaxFloat64, 1, Allowance{false, 0, 1}, ""},
		{9000, 3, 1, 0, Allowance{true, 3, 0}, ""},
		{9000, 100, 1, 100, Allowance{true, 0, 0}, ""},
		{9000, 10, 1, 1, Allowance{false, 0, 1000}, ""},
		{9000, 100, 1, 1, Allowance{false, 0, 1000}, ""}, // the lower capacity forgave nothing
		{9000, 10, 1, 0, Allowance{true, 0, 0}, ""},
		{11000, 10, 1, 1, Allowance{true, 1, 0}, ""},
		{41000, 10, 1, 0, Allowance{true, 10, 0}, ""},
		{41000, 100, 1, 0, Allowance{true, 31, 0}, ""},
	} {
		got, err := b.take(at(step.now), TakeInput{step.capacity, step.refill, &step.cost})
		if got != step.want || codeOf(err) != step.code {
			t.Errorf("step %d: got %+v, %v", i, got, err)
		}
	}
}
