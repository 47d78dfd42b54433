package membership

import (
	"cmp"
	"slices"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Indexes lists those of any live host, or where there is none, of the last to join. They
// are by name, and the latest version comes first. Where hosts disagree on who may query one, the strictest holds.
func (e *Entry) Indexes() []call.Index {
	var all []call.Index
	for _, m := range e.Hosts {
		for _, x := range m.Hosted(e.Type.Prefix).Indexes {
			at := slices.IndexFunc(all, x.Same)
			if at < 0 {
				all = append(all, x)
				continue
			}
			known := &all[at]
			known.Public, known.ByCaller, known.Authorizes = known.Public && x.Public, known.ByCaller || x.ByCaller, known.Authorizes || x.Authorizes
		}
	}
	if len(e.Hosts) == 0 {
		all = slices.Clone(e.Type.Indexes)
	}
	// Two forms can have one version during a deploy, and the one that was published last is then the later.
	published := func(x call.Index) int { return slices.IndexFunc(e.Type.Indexes, x.Same) }
	slices.SortStableFunc(all, func(a, b call.Index) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(b.Version, a.Version), cmp.Compare(published(b), published(a)))
	})
	return all
}
