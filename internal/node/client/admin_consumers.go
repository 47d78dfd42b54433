package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Consumers lists the consumers by name, as the shards have last stored their positions. It needs no worker.
func (c *Client) Consumers(ctx context.Context) ([]admin.Consumer, *call.Error) {
	v, refusal := c.view()
	if refusal != nil {
		return nil, refusal
	}
	consumers, feeds := []admin.Consumer{}, map[*record.Space][]storage.Feed{}
	for _, name := range slices.Sorted(maps.Keys(v.Consumers)) {
		for _, typ := range v.Consumers[name].Types() {
			if entry := v.Catalog[typ]; entry != nil && feeds[entry.Space] == nil {
				var err error
				if feeds[entry.Space], err = storage.Feeds(ctx, c.store, entry.Space); err != nil {
					return nil, c.readFailed(ctx, err)
				}
			}
		}
		consumers = append(consumers, showConsumer(v, name, feeds))
	}
	return consumers, nil
}

func showConsumer(v *membership.View, name string, feeds map[*record.Space][]storage.Feed) admin.Consumer {
	stored := v.Consumers[name]
	shown := admin.Consumer{Name: name, Types: stored.Types(), Hosts: []string{}, Unhosted: append([]string{}, v.Unhosted(name)...)}
	for _, m := range v.Live() {
		if m.Consumes(name) != nil {
			shown.Hosts = append(shown.Hosts, m.UID)
		}
	}
	if len(shown.Hosts) == 0 {
		shown.Error = "no worker hosts it; start one, or delete it if it is not needed any more"
	} else if len(shown.Unhosted) > 0 {
		shown.Error = fmt.Sprintf("none of its hosts takes the type %q; start one that does, or delete the consumer, which drops only such types", shown.Unhosted[0])
	}
	holds := map[string]bool{admin.ConsumerPaused: stored.Paused, admin.ConsumerLive: true}
	failed := new(record.Subscription) // the last to do so, since the others may wait long for their next attempt
	for _, typ := range shown.Types {
		entry := v.Catalog[typ]
		shown.Error = cmp.Or(shown.Error, v.WhyNoFeed(typ))
		if places := v.Places(name, typ); len(places) > 1 {
			shown.Error = fmt.Sprintf("its hosts write the type %q to different places, %q; it gets no batches of that until they agree", typ, places)
		}
		if entry == nil || entry.Space.Shape.IsLocal() {
			shown.Behind++
			continue
		}
		for _, f := range feeds[entry.Space] {
			at := slices.IndexFunc(f.Subscriptions, func(s record.Subscription) bool {
				return s.Consumer == name && s.Type == typ && s.Run == stored.RunOf(typ) && s.Generation == entry.Space.Generation
			})
			if shown.Shards++; at < 0 {
				shown.Behind, holds[admin.ConsumerStarting] = shown.Behind+1, true
				continue
			}
			s := &f.Subscriptions[at]
			if shown.Behind += s.Behind(f.Head.Point); s.Error != "" && s.FailedAt >= failed.FailedAt {
				failed = s
			}
			shown.KeptBytes += s.Kept(f.Head.Point)
			if s.Phase == record.Following {
				shown.ShardsLive++
			}
			holds[admin.ConsumerLapsed] = holds[admin.ConsumerLapsed] || s.Lapsed
		}
	}
	if shown.Error = cmp.Or(shown.Error, failed.Error); stored.Paused && holds[admin.ConsumerLapsed] {
		shown.Error = cmp.Or(shown.Error, "it has lapsed, and gets a snapshot once it is resumed")
	}
	holds[admin.ConsumerFailing], holds[admin.ConsumerSnapshot] = shown.Error != "", shown.ShardsLive < shown.Shards
	ranked := []string{admin.ConsumerPaused, admin.ConsumerLapsed, admin.ConsumerFailing, admin.ConsumerStarting, admin.ConsumerSnapshot, admin.ConsumerLive}
	shown.Status = ranked[slices.IndexFunc(ranked, func(status string) bool { return holds[status] })]
	return shown
}

// PauseConsumer stops a consumer's batches. Its changes are kept meanwhile, up to the retention.
func (c *Client) PauseConsumer(ctx context.Context, name string) *call.Error {
	return c.setPaused(ctx, name, true)
}

// ResumeConsumer undoes PauseConsumer.
func (c *Client) ResumeConsumer(ctx context.Context, name string) *call.Error {
	return c.setPaused(ctx, name, false)
}

func (c *Client) setPaused(ctx context.Context, name string, paused bool) *call.Error {
	return c.changeConsumer(ctx, name, func(_ *membership.View, change *record.ViewChange, to record.Consumer) error {
		if to.Paused != paused {
			to.Paused = paused
			change.SetConsumer(name, to)
		}
		return nil
	})
}

// RestartConsumer has a consumer start again from a snapshot of every shard.
func (c *Client) RestartConsumer(ctx context.Context, name string) *call.Error {
	return c.changeConsumer(ctx, name, func(_ *membership.View, change *record.ViewChange, stored record.Consumer) error {
		change.SetConsumer(name, stored.Restarted())
		return nil
	})
}

// DeleteConsumer removes what no live member hosts of a consumer: all of it, or some types. The shards' owners then drop what they kept for it.
func (c *Client) DeleteConsumer(ctx context.Context, name string) *call.Error {
	return c.changeConsumer(ctx, name, func(v *membership.View, change *record.ViewChange, stored record.Consumer) error {
		live, unhosted := v.Live(), v.Unhosted(name)
		switch at := slices.IndexFunc(live, func(m *record.Member) bool { return m.Consumes(name) != nil }); {
		case at < 0:
			change.DeleteConsumer(v.View, name)
		case len(unhosted) > 0:
			change.SetConsumer(name, stored.Without(unhosted))
		default:
			return call.Errorf(call.CodeConflict, "the worker %s (%s) hosts the consumer, and would start it again; deploy workers without it first", live[at].Name, live[at].UID)
		}
		return nil
	})
}

func (c *Client) changeConsumer(ctx context.Context, name string, decide func(*membership.View, *record.ViewChange, record.Consumer) error) *call.Error {
	if _, refusal := c.view(); refusal != nil {
		return refusal
	}
	err := c.watcher.Update(ctx, func(v *membership.View, change *record.ViewChange) error {
		if v.Consumers[name] == nil {
			return call.Errorf(call.CodeNotFound, "the cluster has no consumer %.80q; GET /v1/cluster/consumers lists them", name)
		}
		return decide(v, change, *v.Consumers[name])
	})
	if refusal, is := errors.AsType[*call.Error](err); is || err == nil {
		return refusal
	}
	c.log.WarnContext(ctx, "changing a consumer failed", "consumer", name, "error", err)
	return call.Errorf(call.CodeOutcomeUnknown, "Redis did not confirm the change; it is safe to repeat")
}
