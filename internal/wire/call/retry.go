package call

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"time"
)

const (
	// MaxTimeout is the most that a handler can be given.
	MaxTimeout = time.Hour
	// MaxPause is the longest that a policy or a handler can put a message off at a time.
	MaxPause = 30 * 24 * time.Hour
	// MaxRetrying is the longest that a policy can go on for by time.
	MaxRetrying = 366 * 24 * time.Hour
	// MaxAttempts is the same by count.
	MaxAttempts = 1_000_000
	// RetryDoublings is how often a pause doubles, unless a policy has its own longest.
	RetryDoublings = 6
	// leastPause keeps a handler that always asks for another try from spinning.
	leastPause = 10 * time.Millisecond
)

// Retrying says how a timer or a send whose handler fails is tried again. The zero value is no policy.
type Retrying struct {
	// A failure is the last if it is the Attempts-th, or comes For after the first. Zero is no such bound.
	Attempts int
	For      time.Duration
	// The pause begins at First, and doubles up to Longest.
	First, Longest time.Duration
	// Jitter adds up to a quarter to each pause, so that messages which failed together part.
	Jitter bool
}

// Or completes a method's own policy with the worker's.
func (r Retrying) Or(usual Retrying) Retrying {
	if r == (Retrying{}) {
		return usual
	}
	if r.Attempts == 0 && r.For == 0 {
		r.Attempts, r.For = usual.Attempts, usual.For
	}
	r.First = cmp.Or(r.First, usual.First)
	r.Longest = cmp.Or(r.Longest, min(r.First<<RetryDoublings, MaxPause))
	return r
}

// Ends reports whether a failure is the last, given the time since the first.
func (r Retrying) Ends(failures int, failingFor time.Duration) bool {
	return r.Attempts > 0 && failures >= r.Attempts || r.For > 0 && failingFor >= r.For
}

// Excused is how much of the time since a message's first failure does not count, where it was due again at one time and
// runs at another. A pause or an outage has kept it waiting, and waiting is never a failure.
func Excused(due, now time.Time) time.Duration {
	if late := now.Sub(due); late > time.Minute {
		return late
	}
	return 0
}

// Pause is the wait after a message has failed so often. It is the same whoever works it out.
func (r Retrying) Pause(message string, failures int) time.Duration {
	pause := time.Duration(min(math.Ldexp(float64(r.First), failures-1), float64(r.Longest)))
	if !r.Jitter {
		return pause
	}
	h := fnv.New32a()
	_, _ = fmt.Fprint(h, failures, message)
	const steps = 1021
	return pause + pause/4/steps*time.Duration(h.Sum32()%steps)
}

// LongestPause is the most that Pause returns.
func (r Retrying) LongestPause() time.Duration { return r.Longest + r.Longest/4 }

// Span is the most that a message's runs and pauses take together, if a run takes up to timeout.
func (r Retrying) Span(timeout time.Duration) time.Duration {
	const forever = 100 * MaxRetrying
	round, span := timeout+r.LongestPause(), forever
	if r.Attempts > 0 {
		span = time.Duration(min(float64(r.Attempts)*float64(round), float64(forever)))
	}
	if r.For > 0 {
		span = min(span, r.For+round)
	}
	return span
}

// Check says what is wrong with a method's own policy.
func (r Retrying) Check() error {
	switch {
	case r.Attempts < 0 || r.Attempts > MaxAttempts:
		return fmt.Errorf("it allows %d attempts; allow 1 to %d", r.Attempts, MaxAttempts)
	case r.For < 0 || r.For > MaxRetrying:
		return fmt.Errorf("it goes on for %v; make that positive, and at most 366 days", r.For)
	case r.First != 0 && (r.First < time.Millisecond || r.First > MaxPause), r.Longest != 0 && (r.Longest < time.Millisecond || r.Longest > MaxPause):
		return errors.New("a pause is from 1ms to 30 days")
	case r.Longest != 0 && r.Longest < r.First:
		return fmt.Errorf("its longest pause, %v, is shorter than its first, %v", r.Longest, r.First)
	}
	return nil
}

// Later is a handler's word that it should run again after a pause. It uses no attempt.
func Later(after time.Duration) *Error {
	after = min(max(after, leastPause), MaxPause)
	e := Errorf(CodeBusy, "the handler cannot do this now; try again after %v", after)
	e.After = after
	return e
}

// Final marks a handler's error as one that no other run would mend.
type Final struct{ Err error }

func (f *Final) Error() string { return f.Err.Error() }
func (f *Final) Unwrap() error { return f.Err }

// IsFinal reports whether err is, or wraps, a Final.
func IsFinal(err error) bool {
	_, final := errors.AsType[*Final](err)
	return final
}
