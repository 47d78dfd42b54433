package feed

import (
	"fmt"
	"slices"
)

// MaxPositionBytes is the size of the longest position that a consumer may give as its own.
const MaxPositionBytes = 256

// Check returns why the answer cannot be one to a batch, or nil.
func (a *Answer) Check(b *Batch) error {
	for shard, position := range a.Refused {
		switch at := slices.IndexFunc(b.Parts, func(p *Part) bool { return p.Shard == shard }); {
		case at < 0:
			return fmt.Errorf("it has refused a part of shard %d, and the batch has none", shard)
		case len(position) > MaxPositionBytes:
			return fmt.Errorf("its position for shard %d has %d bytes, so it is none that it was given", shard, len(position))
		case position == b.Parts[at].Follows:
			return fmt.Errorf("it has refused the part of shard %d, although that follows its position", shard)
		}
	}
	return nil
}
