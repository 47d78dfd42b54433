package membership

import (
	"context"
	"errors"
	"fmt"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// ErrNoType says that the cluster has never had a type of that name.
var ErrNoType = errors.New("no such type")

// HostedError refuses the deletion of a type that a live member hosts.
type HostedError struct{ Host *record.Member }

func (e *HostedError) Error() string {
	return fmt.Sprintf("the worker %s (%s) hosts it", e.Host.Name, e.Host.UID)
}

// ErrUnsettled refuses to delete a type, or to make it a local region, while it has a part in some transaction.
var ErrUnsettled = errors.New("it has a part in transactions that are not settled")

// checkSettled is for a space with no host. Its caller's change must fail if one has joined meanwhile.
func (w *Watcher) checkSettled(ctx context.Context, space *record.Space) error {
	for {
		n, err := storage.Unsettled(ctx, w.store, space)
		if err == nil && n > 0 {
			return ErrUnsettled
		} else if err == nil || !pause.For(ctx, w.retry) {
			return err
		}
	}
}

// DeleteType removes a type that no live member hosts, and its data unless
// another name shares that. The first change decides the matter; the rest is
// finished by a repeat, or by the next worker that declares the prefix.
func DeleteType(ctx context.Context, w *Watcher, name string) error {
	var prefix string
	err := w.Update(ctx, func(v *View, c *record.ViewChange) error {
		entry := v.Catalog[name]
		switch {
		case entry == nil:
			prefix = v.Deleted[name]
			if prefix == "" {
				return ErrNoType
			}
		case len(entry.Hosts) > 0:
			return &HostedError{entry.Hosts[0]}
		default:
			prefix = entry.Type.Prefix
			if err := w.checkSettled(ctx, entry.Space); err != nil {
				return err
			}
			c.DeleteType(v.View, entry.Type)
		}
		return nil
	})
	if err != nil {
		return err
	}
	// The view may not show the change yet, and would then hide the work that is left.
	v, err := w.store.Snapshot(ctx)
	if err != nil {
		return err
	}
	retired := v.Retired[prefix]
	if retired.Unswept == 0 {
		return nil
	}
	if err := w.sweep(ctx, prefix, retired); err != nil {
		return err
	}
	var c record.ViewChange
	c.MarkSwept(prefix, retired)
	// A conflict means that a repeat or a joining worker has finished first.
	_, err = w.Apply(ctx, &c)
	return err
}

// sweep removes what data a retired space has left, and tries until ctx ends.
func (w *Watcher) sweep(ctx context.Context, prefix string, r record.Retired) error {
	for {
		err := w.store.Sweep(ctx, prefix, r)
		if err == nil || !pause.For(ctx, w.retry) {
			return err
		}
		w.log.Warn("removing a deleted type's data failed", "prefix", prefix, "error", err)
	}
}
