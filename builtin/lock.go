package builtin

import (
	"fmt"
	"math"
	"net/http"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

const (
	maxOwnerBytes = 256
	maxLockTTL    = 365 * 24 * time.Hour
)

// LockID names a lock.
type LockID string

// AcquireInput is the input of [LockAcquire].
type AcquireInput struct {
	// Owner is 1 to 256 bytes that name the holder.
	Owner string `json:"owner"`
	// TTLMillis is from 1 ms to 365 days.
	TTLMillis int64 `json:"ttl_ms"`
}

// RenewInput is the input of [LockRenew].
type RenewInput struct {
	Owner string `json:"owner"`
	Token int64  `json:"token"`
	// TTLMillis counts from now, so it can also shorten the lease.
	TTLMillis int64 `json:"ttl_ms"`
}

// ReleaseInput is the input of [LockRelease].
type ReleaseInput struct {
	Owner string `json:"owner"`
	Token int64  `json:"token"`
}

// Lease is one holding of a lock.
type Lease struct {
	// Token grows with each acquisition. What the lock guards should refuse a
	// lower one than it has seen, since a holder can outlive its lease unawares.
	Token     int64     `json:"token"`
	ExpiresAt time.Time `json:"expires_at"`
}

type lockState struct {
	// Owner is empty after a release.
	Owner     string    `json:"owner,omitempty"`
	Token     int64     `json:"token"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

var (
	// Lock is a lease with a fencing token. It neither expires as an entity nor
	// can be deleted, so its tokens only grow.
	Lock = sk.Entity[LockID, lockState]("lock")
	// LockAcquire takes a free lock, or rejects with 409 "lock_held", whoever holds it.
	LockAcquire = sk.Command[AcquireInput, Lease](Lock, "acquire", sk.Public)
	// LockRenew moves the end of a running lease, or rejects with 409 "lock_lost".
	LockRenew = sk.Command[RenewInput, Lease](Lock, "renew", sk.Public)
	// LockRelease ends a running lease, or rejects with 409 "lock_lost".
	LockRelease = sk.Command[ReleaseInput, sk.None](Lock, "release", sk.Public)
)

func hostLock(app *sk.App) {
	LockAcquire.Handle(app, func(t *sk.Turn, l *lockState, in AcquireInput) (Lease, error) { return l.acquire(t.Now(), in) })
	LockRenew.Handle(app, func(t *sk.Turn, l *lockState, in RenewInput) (Lease, error) { return l.renew(t.Now(), in) })
	LockRelease.Handle(app, func(t *sk.Turn, l *lockState, in ReleaseInput) (sk.None, error) {
		return sk.None{}, l.release(t.Now(), in)
	})
}

func (l *lockState) acquire(now time.Time, in AcquireInput) (Lease, error) {
	if err := checkLease(in.Owner, in.TTLMillis); err != nil {
		return Lease{}, err
	}
	if l.held(now) {
		return Lease{}, sk.Reject(http.StatusConflict, "lock_held",
			fmt.Sprintf("%q holds the lock until %s; try again then", l.Owner, l.ExpiresAt.Format(time.RFC3339Nano)))
	}
	// No number of calls gets here, but a state that was written by other means can.
	if l.Token == math.MaxInt64 {
		return Lease{}, sk.Reject(http.StatusConflict, "overflow", "the lock has used every positive 64-bit token")
	}
	l.Owner = in.Owner
	l.Token++
	return l.extend(now, in.TTLMillis), nil
}

func (l *lockState) renew(now time.Time, in RenewInput) (Lease, error) {
	if err := checkLease(in.Owner, in.TTLMillis); err != nil {
		return Lease{}, err
	}
	if err := l.checkHolder(now, in.Owner, in.Token); err != nil {
		return Lease{}, err
	}
	return l.extend(now, in.TTLMillis), nil
}

func (l *lockState) release(now time.Time, in ReleaseInput) error {
	if err := checkOwner(in.Owner); err != nil {
		return err
	}
	if err := l.checkHolder(now, in.Owner, in.Token); err != nil {
		return err
	}
	*l = lockState{Token: l.Token}
	return nil
}

func (l *lockState) held(now time.Time) bool { return l.Owner != "" && now.Before(l.ExpiresAt) }

func (l *lockState) extend(now time.Time, ttlMillis int64) Lease {
	l.ExpiresAt = now.Add(time.Duration(ttlMillis) * time.Millisecond).UTC()
	return Lease{Token: l.Token, ExpiresAt: l.ExpiresAt}
}

func (l *lockState) checkHolder(now time.Time, owner string, token int64) error {
	if l.held(now) && l.Owner == owner && l.Token == token {
		return nil
	}
	return sk.Reject(http.StatusConflict, "lock_lost",
		fmt.Sprintf("%q does not hold the lock with token %d; stop the work that it guards, and acquire it again", owner, token))
}

func checkOwner(owner string) error {
	if owner == "" || len(owner) > maxOwnerBytes {
		return invalid("owner has %d bytes; use 1 to %d", len(owner), maxOwnerBytes)
	}
	return nil
}

func checkLease(owner string, ttlMillis int64) error {
	if ttlMillis < 1 || ttlMillis > maxLockTTL.Milliseconds() {
		return invalid("ttl_ms is %d; use 1 to %d", ttlMillis, maxLockTTL.Milliseconds())
	}
	return checkOwner(owner)
}

func invalid(format string, args ...any) error {
	return sk.Reject(http.StatusBadRequest, "invalid_input", fmt.Sprintf(format, args...))
}
