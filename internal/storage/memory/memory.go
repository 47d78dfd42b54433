// Package memory is as much of Redis as one worker needs when it is alone in a
// test: hashes, sorted sets, and a twin in Go of each script that it runs.
// The scripts in internal/store say what the arguments and results mean.
package memory

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
)

// Redis is a store.StandIn. It never fails, fills up or loses data.
type Redis struct {
	// OnSet, if set before the first use, sees each field that a commit sets, in
	// order. It must not call the Redis.
	OnSet func(key, field, value string)

	mu      sync.Mutex
	hashes  map[string]map[string]string
	sets    map[string]map[string]int64
	changed chan struct{} // closed and replaced when the view changes
}

// New returns an empty Redis.
func New() *Redis {
	return &Redis{hashes: map[string]map[string]string{}, sets: map[string]map[string]int64{}, changed: make(chan struct{})}
}

// Script does what the file name.lua does.
func (r *Redis) Script(name string, keys, args []string) ([]any, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch name {
	case "commit":
		return r.commit(keys, args), nil
	case "acquire":
		return r.acquire(keys, args), nil
	case "local":
		return r.local(keys, args), nil
	case "timed":
		return r.timed(keys, args), nil
	case "change":
		return r.change(keys, args)
	}
	return nil, fmt.Errorf("the in-memory store has no script %q", name)
}

// Hash returns a copy of a hash.
func (r *Redis) Hash(key string) map[string]string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.hashes[key])
}

// Scores returns a copy of a sorted set.
func (r *Redis) Scores(key string) map[string]int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.sets[key])
}

// Field is one field of one hash.
type Field struct{ Key, Name, Value string }

// Fields returns the fields of all hashes whose names have a prefix, in no order.
func (r *Redis) Fields(prefix string) (found []Field) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, hash := range r.hashes {
		for name, value := range hash {
			if strings.HasPrefix(name, prefix) {
				found = append(found, Field{key, name, value})
			}
		}
	}
	return found
}

// AwaitChange returns when the view is past cursor, or done is closed.
func (r *Redis) AwaitChange(done <-chan struct{}, view, cursor string) {
	r.mu.Lock()
	now, changed := r.hashes[view]["cursor"], r.changed
	r.mu.Unlock()
	if now == "" || now == cursor {
		select {
		case <-changed:
		case <-done:
		}
	}
}

// at returns the hash or the sorted set under a key, making it if need be.
func at[V any](all map[string]map[string]V, key string) map[string]V {
	if all[key] == nil {
		all[key] = map[string]V{}
	}
	return all[key]
}

// number reads what is absent as zero, as the scripts do.
func number(s string) int64 {
	n, _ := strconv.ParseInt(s, 10, 64)
	return n
}
