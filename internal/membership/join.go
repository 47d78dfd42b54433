package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// defaultShards is the shard count of a new prefix for which none is set.
const defaultShards = 256

// Terms are what a member learns by joining.
type Terms struct {
	// Shards is the count that holds for each of its prefixes.
	Shards map[string]int
	// Generations has that of each of its spaces.
	Generations map[string]uint64
	Secret      string
}

// Applicant is a worker that is about to join.
type Applicant struct {
	UID     string
	Profile record.Profile
	// Shards has the count that the worker is set to for each prefix, or zero to take the stored one.
	Shards map[string]int
	// Services are those that it will offer. Their names are checked with those of its types.
	Services []record.Service
	// Admit, if set, is given the cluster's secret before each attempt. The others dial a member as soon as
	// they see it, and take a refusal for a sign of its death, so it must let them in from the start.
	Admit func(secret string)
}

// Join makes the applicant a member with the status joining, and publishes its types.
func Join(ctx context.Context, w *Watcher, a Applicant) (Terms, error) {
	uid, p := a.UID, a.Profile
	terms := Terms{Shards: map[string]int{}, Generations: map[string]uint64{}}
	err := w.Update(ctx, func(v *View, c *record.ViewChange) error {
		if v.Import != "" {
			return errors.New("an import into this cluster has not finished; wait for it, or run \"shardkeel import\" again with the same file")
		}
		var refusals []error
		for _, t := range p.Types {
			// A deletion that is under way, or was cut short, must not leave its data to this worker.
			if err := w.sweep(ctx, t.Prefix, v.Retired[t.Prefix]); err != nil {
				return err
			}
			if space := v.Spaces[t.Prefix]; space != nil && t.Shape.IsLocal() && !space.Shape.IsLocal() {
				if err := w.checkSettled(ctx, space); err != nil {
					refusals = append(refusals, fmt.Errorf("type %q cannot become %s, as %w; run a worker of the old shape until they are", t.Name, t.Shape, err))
				}
				if err := w.checkNoFeed(ctx, space); err != nil {
					refusals = append(refusals, fmt.Errorf("type %q cannot become %s, as %w", t.Name, t.Shape, err))
				}
			}
			refusals = append(refusals, terms.agree(v, c, t, a.Shards[t.Prefix]))
		}
		// An earlier attempt may have been applied without an answer.
		terms.Secret = v.Secret
		if v.Members[uid] == nil {
			refusals = append(refusals, checkNames(v, Own(p.Types, a.Services)))
			terms.Secret = c.Join(v.View, uid, p)
		}
		refusal := errors.Join(refusals...)
		if refusal == nil && a.Admit != nil {
			a.Admit(terms.Secret)
		}
		return refusal
	})
	return terms, err
}

var errFeed = errors.New("it has a change feed; take it out of its consumers, delete what is left of those, and run a worker of the old shape for a moment")

// checkNoFeed is for a space that is to have no owners, since only those drop the changes that are kept.
func (w *Watcher) checkNoFeed(ctx context.Context, space *record.Space) error {
	for {
		feeds, err := storage.Feeds(ctx, w.store, space)
		if slices.ContainsFunc(feeds, func(f storage.Feed) bool { return f.Head.Mark != "" }) {
			return errFeed
		} else if err == nil || !pause.For(ctx, w.retry) {
			return err
		}
	}
}

// agree checks one type against what is stored, and makes or reshapes its space.
func (terms Terms) agree(v *View, c *record.ViewChange, t record.Type, set int) error {
	if known := v.Types[t.Name]; known != nil && known.Prefix != t.Prefix {
		return fmt.Errorf("type %q is stored under the prefix %q, but this worker declares %q; keep the stored prefix, or give the type a new name",
			t.Name, known.Prefix, t.Prefix)
	}
	space, count := v.Spaces[t.Prefix], cmp.Or(set, defaultShards)
	if retired, was := v.Retired[t.Prefix]; space == nil && was {
		c.ReviveSpace(t, retired, count)
		terms.Shards[t.Prefix], terms.Generations[t.Prefix] = count, retired.Generation
		return nil
	}
	if space == nil {
		c.AddSpace(t, count)
		terms.Shards[t.Prefix], terms.Generations[t.Prefix] = count, 0
		return nil
	}

	generation, reshapes := space.Generation, space.Shape != t.Shape
	if reshapes {
		if err := mayReshape(v, t, space); err != nil {
			return err
		}
		generation++
	}
	// A type that has only ever lived in memory is bound to no count.
	if bound := !reshapes || space.Shape != record.Local || space.Generation > 0; bound {
		count = len(space.Shards)
		if set != 0 && set != count && t.Shape != record.Local {
			return fmt.Errorf("type %q is stored with %d shards, but this worker is set to %d; only an export and import can change the count, so set SHARDKEEL_SHARDS and the type's own count to %d, or leave them unset",
				t.Name, count, set, count)
		}
	}
	if reshapes {
		c.Reshape(space, t, count)
	} else if space.FirstName == "" {
		c.NameSpace(space, t.Name)
	}
	terms.Shards[t.Prefix], terms.Generations[t.Prefix] = count, generation
	return nil
}

func mayReshape(v *View, t record.Type, space *record.Space) error {
	if space.Shape == record.Singleton || t.Shape == record.Singleton {
		return fmt.Errorf("type %q is stored as %s, but this worker declares it %s; a singleton and a region cannot share data, so give it a new name",
			t.Name, space.Shape, t.Shape)
	}
	for _, known := range v.Types {
		if known.Prefix == t.Prefix && t.Shape.IsLocal() && len(known.Tables)+len(known.Indexes) > 0 {
			return fmt.Errorf("type %q has tables or indexes, which a local region would leave wrong, but this worker declares it %s; give it a new name", known.Name, t.Shape)
		}
	}
	for _, m := range v.Live() {
		if m.Hosted(t.Prefix) != nil {
			return fmt.Errorf("type %q is %s on the worker %s (%s), but this worker declares it %s; stop every worker of the old shape first, and mark any dead ones down",
				t.Name, space.Shape, m.Name, m.UID, t.Shape)
		}
	}
	return nil
}
