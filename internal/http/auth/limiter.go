package auth

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"
)

// Beyond this many callers the one that has been quiet longest is forgotten, and starts with a full bucket.
const trackedCallers = 65_536

// Limiter keeps a token bucket for each caller.
type Limiter struct {
	rate  rate.Limit
	burst int

	mu      sync.Mutex
	buckets *simplelru.LRU[bucketName, *rate.Limiter]
}

type bucketName struct {
	name   string
	issued bool
}

// NewLimiter returns a Limiter that gives each caller perSecond calls a second, and burst at once.
func NewLimiter(perSecond, burst int) *Limiter {
	buckets, _ := simplelru.NewLRU[bucketName, *rate.Limiter](trackedCallers, nil) // it fails only for a size below 1
	return &Limiter{rate: rate.Limit(perSecond), burst: burst, buckets: buckets}
}

// Allow counts a call, and reports whether it is within the limit. One that is not costs the caller nothing.
func (l *Limiter) Allow(who Identity) bool {
	name := bucketName{who.Name, who.Issued}
	l.mu.Lock()
	defer l.mu.Unlock()
	bucket, ok := l.buckets.Get(name)
	if !ok {
		bucket = rate.NewLimiter(l.rate, l.burst)
		l.buckets.Add(name, bucket)
	}
	return bucket.AllowN(time.Now(), 1)
}
