package router

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/feed"
	"github.com/shardkeel/shardkeel/internal/wire/link"
	"github.com/shardkeel/shardkeel/internal/wire/webhook"
)

// maxSubscribers is how many routers and subscriptions a process may have open.
const maxSubscribers = 4096

var (
	errStopped = call.Errorf(call.CodeStopped, "the router, or the process that it belongs to, has been closed")
	errTooMany = call.Errorf(call.CodeBusy, "this process has %d routers and subscriptions open; close some", maxSubscribers)
)

// Receptionist gives one process the cluster's listings, and routers over them.
type Receptionist struct {
	watcher *membership.Watcher
	links   *link.Pool
	tel     *telemetry.Telemetry

	self     atomic.Pointer[self]
	latest   atomic.Pointer[listings]
	indexing sync.Mutex

	life          context.Context
	end           context.CancelFunc
	mu            sync.Mutex // orders subscribing against Close
	subscribers   atomic.Int64
	subscriptions sync.WaitGroup

	groups, groupsCreated, routed, deliveries, unavailable, updates atomic.Int64
	selections                                                      [len(call.Strategies)]atomic.Int64
}

// self is the member that this process is, if any.
type self struct {
	uid string
	// server takes the calls to it, unless they are to go over the link.
	server call.Server
}

type listings struct {
	view      *membership.View
	byService map[string]*Listing
}

// NewReceptionist returns a Receptionist.
func NewReceptionist(w *membership.Watcher, links *link.Pool, tel *telemetry.Telemetry) *Receptionist {
	r := &Receptionist{watcher: w, links: links, tel: tel}
	r.life, r.end = context.WithCancel(context.Background())
	r.self.Store(new(self))
	r.latest.Store(new(listings))
	return r
}

// SetSelf names the member that this process is, before that member is up.
// Calls to it go to server, or over the link where that is nil.
func (r *Receptionist) SetSelf(uid string, server call.Server) { r.self.Store(&self{uid, server}) }

// Run indexes each view as it comes, so that no message has to, until ctx ends.
func (r *Receptionist) Run(ctx context.Context) {
	r.watcher.Await(ctx, func(*membership.View) bool {
		r.listings()
		return false
	})
}

// Close stops every router and ends every subscription.
func (r *Receptionist) Close() {
	r.mu.Lock()
	r.end()
	r.mu.Unlock()
	r.subscriptions.Wait()
}

// listings are never older than the watcher's view, so whoever has seen its
// own registration there finds it here.
func (r *Receptionist) listings() map[string]*Listing {
	if l := r.latest.Load(); l.view == r.watcher.View() {
		return l.byService
	}
	r.indexing.Lock()
	defer r.indexing.Unlock()
	old, v := r.latest.Load(), r.watcher.View()
	next := &listings{v, old.byService}
	if old.view == nil || !maps.Equal(old.view.Members, v.Members) || !maps.Equal(old.view.Offers, v.Offers) || !maps.Equal(old.view.Services, v.Services) {
		var changed int
		next.byService, changed = buildListings(v.View, r.self.Load().uid, old.byService)
		r.updates.Add(int64(changed))
	}
	r.latest.Store(next)
	return next.byService
}

// Find returns a service's listing, which is empty for an unknown one. Every
// router, send and REST call goes by it, so none of them reaches a webhook's routees or a consumer's.
func (r *Receptionist) Find(service string) *Listing {
	if _, hidden := webhook.Name(service); hidden || feed.IsService(service) {
		return noListing
	}
	if l := r.listings()[service]; l != nil {
		return l
	}
	return noListing
}

// All returns every listing, the webhooks' and the consumers' too, by the service's name.
func (r *Receptionist) All() []*Listing {
	byService := r.listings()
	var all []*Listing
	for _, name := range slices.Sorted(maps.Keys(byService)) {
		all = append(all, byService[name])
	}
	return all
}

// subscribe takes one of the places for routers and subscriptions, under r.mu.
func (r *Receptionist) subscribe() *call.Error {
	if r.life.Err() != nil {
		return errStopped
	}
	if r.subscribers.Load() >= maxSubscribers {
		return errTooMany
	}
	r.subscribers.Add(1)
	return nil
}

// Subscribe calls update with a service's listing, now and after each change,
// and then ended, when its owner's context or the receptionist ends. Neither
// may block.
func (r *Receptionist) Subscribe(owner context.Context, service string, update func(*Listing), ended func()) *call.Error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.subscribe(); err != nil {
		return err
	}
	r.subscriptions.Go(func() {
		defer ended()
		defer r.subscribers.Add(-1)
		ctx, cancel := context.WithCancel(owner)
		defer cancel()
		defer context.AfterFunc(r.life, cancel)()
		var last *Listing
		r.watcher.Await(ctx, func(*membership.View) bool {
			if l := r.Find(service); l != last {
				last = l
				update(l)
			}
			return false
		})
	})
	return nil
}

// Stats returns the routers' counters. Those of pools are the Registry's to add.
func (r *Receptionist) Stats() admin.RouterStats {
	s := admin.RouterStats{
		GroupsCreated: r.groupsCreated.Load(), RoutedMessages: r.routed.Load(), BroadcastDeliveries: r.deliveries.Load(),
		Unavailable: r.unavailable.Load(), ListingUpdates: r.updates.Load(), Selections: map[string]int64{},
	}
	if r.life.Err() == nil {
		s.Groups = r.groups.Load()
	}
	for i, strategy := range call.Strategies {
		s.Selections[string(strategy)] = r.selections[i].Load()
	}
	return s
}
