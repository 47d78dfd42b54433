package record

import (
	"fmt"
	"maps"
	"strings"
)

// ReadCatalog returns the view that some of Portable's fields make.
func ReadCatalog(fields map[string]string) (*View, error) {
	for field, value := range fields {
		if !portable(field) || value == "" {
			return nil, fmt.Errorf("%.80q is no part of a catalog, or is empty", field)
		}
	}
	return DecodeView(fields)
}

// SetShards gives a space in a catalog another shard count.
func SetShards(catalog map[string]string, s *Space, shards int) {
	catalog[sectionSpace+"/"+s.Prefix] = encode(spaceRecord{shards, s.StateVersion, s.Shape, s.Generation, s.FirstName})
}

func portable(field string) bool {
	switch section, name, _ := strings.Cut(field, "/"); section {
	case sectionType, sectionSpace, sectionService, sectionAPI, sectionConsumer, sectionPause, sectionDeleted, sectionRetired:
		return name != ""
	}
	return false
}

// Catalog returns those of a view's fields that belong in an export, as they are stored.
// The secret, members, offers and assignments are not among them.
func Catalog(v *View, fields map[string]string) map[string]string {
	catalog := maps.Clone(fields)
	maps.DeleteFunc(catalog, func(field, _ string) bool { return !portable(field) })
	for prefix, r := range v.Retired {
		// A deleted type's data is not exported, so there is none to sweep.
		catalog[sectionRetired+"/"+prefix] = encode(Retired{Generation: r.Generation})
	}
	for name, c := range v.Consumers {
		// No feed is exported. An import's shards have no subscription, so the run may stay.
		restarted := c.Restarted()
		restarted.Run = c.Run
		catalog[sectionConsumer+"/"+name] = encode(restarted)
	}
	return catalog
}

// RestoreLock adds a lock that nobody holds.
func (c *ViewChange) RestoreLock(name string, token uint64) {
	c.Set(LockField(name), encode(Lock{Token: token}))
}
