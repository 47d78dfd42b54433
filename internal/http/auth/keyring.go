package auth

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/shardkeel/shardkeel/internal/process/config"
)

// Keyring holds the API keys that are in force. Reading them takes no lock.
type Keyring struct {
	keys atomic.Pointer[config.Keys]

	mu        sync.Mutex
	followers map[*follower]struct{} // one for each open event stream and socket, whose limits bound them
}

type follower struct{ tell func(config.Keys) }

// NewKeyring returns a Keyring that begins with keys, which may be none.
func NewKeyring(keys config.Keys) *Keyring {
	r := &Keyring{followers: map[*follower]struct{}{}}
	r.keys.Store(&keys)
	return r
}

// Keys must not be modified.
func (r *Keyring) Keys() config.Keys { return *r.keys.Load() }

// Replace puts keys in force, and then tells the followers. It panics if there
// are none, because a gateway without keys may admit everyone.
func (r *Keyring) Replace(keys config.Keys) {
	if len(keys) == 0 {
		panic("auth: a keyring cannot be emptied")
	}
	r.keys.Store(&keys)
	r.mu.Lock()
	followers := slices.Collect(maps.Keys(r.followers))
	r.mu.Unlock()
	for _, f := range followers {
		f.tell(keys)
	}
}

// Follow gives tell the keys at once, so that no change since the caller's last look
// is missed, and again after each change. Calls of tell may overlap, and one may outlast stop.
func (r *Keyring) Follow(tell func(config.Keys)) (stop func()) {
	f := &follower{tell}
	r.mu.Lock()
	r.followers[f] = struct{}{}
	r.mu.Unlock()
	tell(r.Keys())
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.followers, f)
	}
}
