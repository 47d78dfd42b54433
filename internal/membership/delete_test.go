package membership_test

import (
	"context"
	"errors"
	"testing"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

// deletion is a cluster with one entity stored under the prefix "cart".
type deletion struct {
	*testing.T
	ctx   context.Context
	w     *membership.Watcher
	redis *redistest.Server
}

// newDeletion has a worker declare each name, and marks them all down.
func newDeletion(t *testing.T, names ...string) deletion {
	t.Parallel()
	d := deletion{T: t, redis: redistest.Start(t)}
	d.ctx, d.w = watchOn(t, d.redis)
	for _, name := range names {
		d.join(name, name, 4)
		d.must(d.w.Amend(d.ctx, name, func(s *record.Standing) { s.Status = record.Down }))
	}
	d.redis.MustDo("HSET", "test:{cart:3}", "e:a", "v 1 {}")
	return d
}

func (d deletion) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d deletion) join(uid, name string, shards int) membership.Terms {
	d.Helper()
	terms, err := membership.Join(d.ctx, d.w, membership.Applicant{UID: uid, Profile: hosting(name, "cart"), Shards: map[string]int{"cart": shards}})
	d.must(err)
	return terms
}

func (d deletion) stored() bool { return d.redis.MustDo("HEXISTS", "test:{cart:3}", "e:a") == int64(1) }

// interrupt makes only the first change of a deletion.
func (d deletion) interrupt() {
	d.must(d.w.Update(d.ctx, func(v *membership.View, c *record.ViewChange) error {
		c.DeleteType(v.View, v.Types["cart"])
		return nil
	}))
}

func TestDataGoesWithItsLastName(t *testing.T) {
	d := newDeletion(t, "cart", "basket")
	for range 2 {
		d.must(membership.DeleteType(d.ctx, d.w, "cart"))
	}
	if v := d.w.View(); v.Catalog["cart"] != nil || v.Catalog["basket"] == nil || !d.stored() {
		t.Fatalf("after the first name, the catalog is %v, and stored: %t", v.Catalog, d.stored())
	}
	d.must(membership.DeleteType(d.ctx, d.w, "basket"))
	if v := d.w.View(); len(v.Types)+len(v.Spaces)+len(v.Lost) > 0 || d.stored() {
		t.Errorf("types %v, spaces %v and lost %v are left, and stored: %t", v.Types, v.Spaces, v.Lost, d.stored())
	}
	if err := membership.DeleteType(d.ctx, d.w, "never"); !errors.Is(err, membership.ErrNoType) {
		t.Errorf("an unknown name gave %v", err)
	}
}

func TestARepeatFinishesADeletion(t *testing.T) {
	d := newDeletion(t, "cart")
	d.interrupt()
	if d.must(membership.DeleteType(d.ctx, d.w, "cart")); d.stored() {
		t.Error("the data is still there")
	}
}

func TestAJoiningWorkerFinishesADeletion(t *testing.T) {
	d := newDeletion(t, "cart")
	d.interrupt()
	if terms := d.join("next", "cart", 2); d.stored() || terms.Shards["cart"] != 2 || terms.Generations["cart"] != 1 {
		t.Errorf("got %+v, and stored: %t", terms, d.stored())
	}
	if v := d.w.View(); len(v.Deleted)+len(v.Retired) > 0 {
		t.Errorf("%v and %v are left", v.Deleted, v.Retired)
	}
}

func TestAHostThatJoinsFirstStopsADeletion(t *testing.T) {
	d := newDeletion(t, "cart")
	var late record.ViewChange
	late.DeleteType(d.w.View().View, d.w.View().Types["cart"])
	d.join("next", "basket", 4)
	if applied, err := d.w.Apply(d.ctx, &late); applied || err != nil {
		t.Errorf("a deletion decided before the join gave %t, %v", applied, err)
	}
	if err := membership.DeleteType(d.ctx, d.w, "cart"); !errors.As(err, new(*membership.HostedError)) || !d.stored() {
		t.Errorf("got %v, and stored: %t", err, d.stored())
	}
}

// Such an assignment would make the view unreadable once the space came back with fewer shards.
func TestALateAssignmentToADeletedSpaceIsRefused(t *testing.T) {
	d := newDeletion(t, "cart")
	var late record.ViewChange
	late.Assign(d.w.View().Spaces["cart"], 3, record.Assignment{Epoch: 1, Owner: "cart"})
	d.must(membership.DeleteType(d.ctx, d.w, "cart"))
	if applied, err := d.w.Apply(d.ctx, &late); applied || err != nil {
		t.Errorf("got %t, %v", applied, err)
	}
}
