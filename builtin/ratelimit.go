package builtin

import (
	"math"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

const (
	// maxCapacity leaves a float64 the digits for fractions of a token.
	maxCapacity = 1_000_000_000_000
	// longestWait keeps the slowest refill within a time.Duration.
	longestWait = 100 * 365 * 24 * time.Hour
	// lingerWhenFull spares a bucket in steady use a removal after every take.
	lingerWhenFull = time.Second
	// roundingSlack admits a caller who waited exactly as long as told.
	roundingSlack = 1e-9
)

// RateLimitID names a token bucket.
type RateLimitID string

// TakeInput is the input of [RateLimitTake].
type TakeInput struct {
	// Capacity is how many tokens a full bucket holds, from 1 to 10^12.
	Capacity int64 `json:"capacity"`
	// RefillPerSecond is above zero, and holds from this call on.
	RefillPerSecond float64 `json:"refill_per_second"`
	// Cost is from 0 to Capacity. Nil stands for 1.
	Cost *int64 `json:"cost,omitempty"`
}

// Allowance is the result of [RateLimitTake].
type Allowance struct {
	Allowed bool `json:"allowed"`
	// Remaining counts the whole tokens that are left.
	Remaining int64 `json:"remaining"`
	// RetryAfterMillis is how long until the bucket has the cost, or 0 if allowed.
	RetryAfterMillis int64 `json:"retry_after_ms"`
}

// bucketState counts what is missing and not what is left, so that the zero
// state is a full bucket of any capacity, and expiry changes no answer.
type bucketState struct {
	Used            float64   `json:"used"`
	At              time.Time `json:"at"`
	RefillPerSecond float64   `json:"refill_per_second"`
	// Beyond is what was taken beyond a capacity that was then lowered to Capacity.
	// It counts again under a higher one, or callers that disagree on the capacity,
	// as in a deploy, would refill the bucket for each other.
	Beyond   float64 `json:"beyond,omitzero"`
	Capacity int64   `json:"capacity,omitzero"`
}

var (
	// RateLimit is a token bucket that starts full, and is removed once it is full again.
	RateLimit = sk.Entity[RateLimitID, bucketState]("ratelimit", sk.Deletable())
	// RateLimitTake takes the whole cost or nothing. A refusal is a result, not an error.
	RateLimitTake = sk.Command[TakeInput, Allowance](RateLimit, "take", sk.Public)
)

func hostRateLimit(app *sk.App) {
	RateLimitTake.Handle(app, func(t *sk.Turn, b *bucketState, in TakeInput) (Allowance, error) {
		allowance, err := b.take(t.Now(), in)
		if err == nil {
			t.ExpireAt(b.At.Add(b.timeToRefill(b.Used+b.Beyond) + lingerWhenFull))
		}
		return allowance, err
	})
}

func (b *bucketState) take(now time.Time, in TakeInput) (Allowance, error) {
	cost := int64(1)
	if in.Cost != nil {
		cost = *in.Cost
	}
	switch {
	case in.Capacity < 1 || in.Capacity > maxCapacity:
		return Allowance{}, invalid("capacity is %d; use 1 to %d", in.Capacity, int64(maxCapacity))
	case in.RefillPerSecond <= 0:
		return Allowance{}, invalid("refill_per_second is %g; use a number above 0", in.RefillPerSecond)
	case cost < 0 || cost > in.Capacity:
		return Allowance{}, invalid("cost is %d; use 0 to the capacity, which is %d", cost, in.Capacity)
	}

	// A new owner's clock may be behind, and no time must refill the bucket twice.
	if now.After(b.At) {
		b.refill(now.Sub(b.At).Seconds() * b.RefillPerSecond)
		b.At = now.UTC()
	}
	b.resize(in.Capacity)
	b.RefillPerSecond = in.RefillPerSecond

	var a Allowance
	lacking := b.Used - float64(in.Capacity-cost)
	if a.Allowed = lacking <= roundingSlack; a.Allowed {
		b.Used += float64(cost)
	} else {
		a.RetryAfterMillis = b.timeToRefill(lacking).Milliseconds()
	}
	a.Remaining = int64(max(0, float64(in.Capacity)-b.Used+roundingSlack))
	return a, nil
}

func (b *bucketState) refill(tokens float64) {
	spare := max(0, tokens-b.Used)
	b.Used, b.Beyond = max(0, b.Used-tokens), max(0, b.Beyond-spare)
}

func (b *bucketState) resize(capacity int64) {
	if capacity > b.Capacity {
		b.Used, b.Beyond = b.Used+b.Beyond, 0
	}
	if over := b.Used - float64(capacity); over > 0 {
		b.Used, b.Beyond = float64(capacity), b.Beyond+over
	}
	if b.Capacity = capacity; b.Beyond == 0 {
		b.Capacity = 0
	}
}

// timeToRefill rounds up to a millisecond.
func (b *bucketState) timeToRefill(tokens float64) time.Duration {
	millis := math.Ceil(tokens * 1000 / b.RefillPerSecond)
	return time.Duration(min(millis, float64(longestWait.Milliseconds()))) * time.Millisecond
}
