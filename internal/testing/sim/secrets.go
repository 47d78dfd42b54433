package sim

import (
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// This file follows the customers' data through the store. All of it runs under the world's lock.

// customer is an id, through all its lives.
type customer struct {
	address
	scene *scene
	shard record.ShardKey
	// forced says that its erasures are, and otherwise none is.
	forced bool
	// mark is the id of the stored erasure, or empty. doomed has the secrets that had been stored when that began.
	mark   string
	doomed []*secret
	// ended counts its erasures that have.
	ended int
}

// secret is a text that occurs nowhere but in one customer's data.
type secret struct {
	text  string
	owner *customer
	// stored says that a commit has had it, and gone that an erasure which began after that has ended.
	stored, gone bool
}

var secretText = regexp.MustCompile(`secret\d+x`)

func (w *world) newSecret(owner *customer) string {
	s := &secret{text: fmt.Sprintf("secret%dx", len(w.secrets)), owner: owner}
	w.secrets[s.text] = s
	return s.text
}

// closed is false for an entity that is no customer.
func (c *customer) closed() bool { return c != nil && c.mark != "" }

func (c *customer) spare(text string) {
	c.doomed = slices.DeleteFunc(c.doomed, func(s *secret) bool { return s.text == text })
}

func (c *customer) storedMark() string {
	if meta := c.scene.storedFields(c.shard, record.MetaField(c.id))[0]; record.IsErasure(meta) {
		return decode[record.Meta](meta).Erasure.ID
	}
	return ""
}

// followMark takes a commit that may have begun or ended an erasure.
func (c *customer) followMark() {
	w, mark := c.scene.world, c.storedMark()
	if mark == c.mark {
		return
	}
	w.log.Info("erasure", "of", c.address, "was", c.mark, "is", mark)
	if c.closed() {
		c.ended++
		w.result.Counts["erasure: ended"]++
		for _, s := range c.doomed {
			s.gone = true
		}
		w.eachStoredSecret(func(s *secret, where place) {
			if s.gone {
				w.fail(ErasureRemoves, "an erasure of %v has ended, and %v still has its %s", s.owner.address, where, s.text)
			}
		})
	}
	if c.mark, c.doomed = mark, nil; !c.closed() {
		return
	}
	for _, s := range w.secrets {
		if s.owner == c && s.stored {
			c.doomed = append(c.doomed, s)
		}
	}
	for _, n := range w.notes[1:] {
		n.endangered(c)
	}
	w.erasedVersions(c.address)
}

// place is a field, or a member of a sorted set.
type place struct {
	shard record.ShardKey
	name  string
	value []byte
}

func (p place) String() string { return fmt.Sprintf("%q = %.600q in %s", p.name, p.value, p.shard) }

// outOfReach reports whether a place is another entity's copy: a reply, or the answer of a transaction.
// After a fault a step of a dropped transaction can also come late, and leave an intent until that is aborted.
func (p place) outOfReach(c *customer) bool {
	kind, id, _ := record.SplitField(p.name)
	if (address{typeOf(p.shard), id}) == c.address {
		return kind == record.KindIntent && !c.scene.calm
	} else if kind == record.KindMessage || kind == record.KindDead {
		method := decode[record.Message](p.value).Method
		return method == "replied" || method == "transacted"
	}
	return kind == record.KindReceipt || kind == record.KindDecision
}

func (w *world) eachSecret(p place, visit func(*secret, place)) {
	for _, text := range append(secretText.FindAll(p.value, -1), secretText.FindAll([]byte(p.name), -1)...) {
		if s := w.secrets[string(text)]; !p.outOfReach(s.owner) {
			visit(s, p)
		}
	}
}

// eachStoredSecret reads every field and every sorted set of the cluster.
func (w *world) eachStoredSecret(visit func(*secret, place)) {
	for _, f := range w.data.Fields("") {
		w.eachSecret(place{f.Shard, f.Name, f.Value}, visit)
	}
	for _, space := range w.clients[0].Watcher().View().Spaces {
		for n := range space.Shards {
			shard := w.store.ShardKey(space.Prefix, n)
			found, _ := w.store.Peek(w.life, []storage.Look{{Shard: shard, Ranges: []storage.Range{ // this connection is never closed
				{Place: record.Queue, Limit: math.MaxInt},
				{Place: record.Order, Before: "\xff", Limit: math.MaxInt},
				{Place: record.Due, Min: math.MinInt64, Max: math.MaxInt64, Limit: math.MaxInt},
			}}})
			for _, set := range found[0].Ranged {
				for _, name := range set.Names {
					w.eachSecret(place{shard: shard, name: name}, visit)
				}
			}
		}
	}
}

// passedSecrets takes all that a commit writes.
func (w *world) passedSecrets(c *storage.Commit) {
	written := func(s *secret, where place) {
		w.result.Counts["erasure: secrets written to the kind "+where.name[:1]]++
		if s.stored = true; s.gone {
			s.owner.scene.blame(ErasureRemoves, "%v has been erased, and %v brings back its %s", s.owner.address, where, s.text)
		}
	}
	for _, write := range c.Writes {
		w.eachSecret(place{c.Shard, record.EntityField(write.ID), write.State}, written)
	}
	for _, op := range c.Ops {
		if !op.Remove {
			w.eachSecret(place{c.Shard, op.Name, op.Value}, written)
		}
	}
}

// rollBackSecrets takes the loss of some writes, which may undo an erasure. One that begins later is judged as any other.
func (w *world) rollBackSecrets() {
	for _, s := range w.secrets {
		s.stored, s.gone = false, false
	}
	w.eachStoredSecret(func(s *secret, _ place) { s.stored = true })
	for _, c := range w.customers {
		c.mark, c.doomed = c.storedMark(), nil
	}
}
