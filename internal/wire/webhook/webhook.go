// Package webhook is what a gateway and a worker share of a webhook: its limits,
// the provider's request, the checks of its signature, and the resulting command.
//
// A worker's routee runs the handler and answers with a Command, which the gateway
// then stores. So no routee waits for a commit, and a shard that is moving holds up
// only the requests for its own entities.
package webhook

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// Method is the one method of a webhook's routees.
	Method = "receive"
	// MaxBytes is the most that a webhook's body, or its command's input, can ever have.
	MaxBytes = 16 << 20

	// No user's name has a colon, and a colon separates nothing in the view's fields.
	servicePrefix = "hook:"

	defaultBytes     = 256 << 10
	defaultPerSecond = 100
	defaultKeepKeys  = 7 * 24 * time.Hour
)

// Service returns the name under which a webhook's routees are registered.
func Service(name string) string { return servicePrefix + name }

// Name undoes Service. It reports false for a service of a user's.
func Name(service string) (string, bool) { return strings.CutPrefix(service, servicePrefix) }

// Limits are a webhook's own. The view stores them, with no field left zero.
type Limits struct {
	MaxBytes int `json:"max_bytes"`
	// PerSecond holds at each gateway, and is also the burst.
	PerSecond int `json:"per_second"`
	// KeepKeys is the least time for which a command's key is kept.
	KeepKeys time.Duration `json:"keep_keys_ns"`
}

// WithDefaults fills in the fields that are zero.
func (l Limits) WithDefaults() Limits {
	return Limits{cmp.Or(l.MaxBytes, defaultBytes), cmp.Or(l.PerSecond, defaultPerSecond), cmp.Or(l.KeepKeys, defaultKeepKeys)}
}

// Widest merges the limits of workers that run different versions.
func (l Limits) Widest(other Limits) Limits {
	return Limits{max(l.MaxBytes, other.MaxBytes), max(l.PerSecond, other.PerSecond), max(l.KeepKeys, other.KeepKeys)}
}

// CheckSize refuses a body that is over the limit.
func (l Limits) CheckSize(bytes int) *call.Error {
	if bytes > l.MaxBytes {
		return call.Errorf(call.CodeTooLarge, "the body has %d bytes; send at most %d", bytes, l.MaxBytes)
	}
	return nil
}

// Check returns an error with a line for each fault of a declaration.
func Check(name string, l Limits) error {
	var faults []error
	fault := func(format string, args ...any) {
		faults = append(faults, fmt.Errorf("webhook %q: %s", name, fmt.Sprintf(format, args...)))
	}
	if !call.ValidName(name) {
		fault("the name must match %s", call.NamePattern)
	}
	if l.MaxBytes < 0 || l.MaxBytes > MaxBytes {
		fault("its limit of bytes is %d; use 1 to %d", l.MaxBytes, MaxBytes)
	}
	if l.PerSecond < 0 {
		fault("its limit of requests a second is %d; make it positive", l.PerSecond)
	}
	if l.KeepKeys < 0 || l.KeepKeys > call.MaxDelay {
		fault("it keeps its keys for %v; use a positive time of at most %dh", l.KeepKeys, call.MaxDelay/time.Hour)
	}
	return errors.Join(faults...)
}
