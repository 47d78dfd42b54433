package membership

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/Masterminds/semver/v3"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/openapi"
)

// Published lists the descriptions of the catalog's types and of the services
// that have routees, and apart from them those of the services that have none.
func (v *View) Published() (current, idle []openapi.Published) {
	for _, name := range slices.Sorted(maps.Keys(v.Catalog)) {
		entry := v.Catalog[name]
		var hosts []describedBy
		for _, m := range entry.Hosts {
			hosts = append(hosts, describedBy{m, m.Hosted(entry.Type.Prefix).API})
		}
		current = append(current, openapi.Published{Name: name, Texts: v.texts(entry.Type.API, hosts)})
	}
	offers := map[string][]describedBy{}
	for _, o := range v.Offers {
		if m := v.Members[o.Member]; m.Live() {
			offers[o.Service.Name] = append(offers[o.Service.Name], describedBy{m, o.Service.API})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(v.Services)) {
		p := openapi.Published{Name: name, Service: true, Texts: v.texts(v.Services[name].API, offers[name])}
		if len(offers[name]) > 0 {
			current = append(current, p)
		} else {
			idle = append(idle, p)
		}
	}
	return current, idle
}

type describedBy struct {
	member *record.Member
	api    record.API
}

// texts has the hosts' descriptions: the highest version's first, and among equal
// versions the last that was published. With no host it has that one alone.
func (v *View) texts(last record.API, hosts []describedBy) []string {
	if len(hosts) == 0 {
		hosts = []describedBy{{api: last}}
	}
	version := func(d describedBy) *semver.Version {
		parsed, _ := semver.NewVersion(d.member.Version) // nil if malformed
		return cmp.Or(parsed, new(semver.Version))
	}
	rank := func(d describedBy) string {
		if d.api.Digest == last.Digest {
			return ""
		}
		return "~" + d.api.Digest
	}
	slices.SortFunc(hosts, func(a, b describedBy) int {
		return cmp.Or(version(b).Compare(version(a)), cmp.Compare(rank(a), rank(b)))
	})
	var texts []string
	for _, h := range hosts {
		if text := v.APIs[h.api.Digest]; text != "" && !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
	}
	return texts
}

// Own lists the descriptions that a worker is about to publish, in the order of Published.
func Own(types []record.Type, services []record.Service) []openapi.Published {
	var own []openapi.Published
	add := func(name string, service bool, api record.API) {
		if api.Text != "" {
			own = append(own, openapi.Published{Name: name, Service: service, Texts: []string{api.Text}})
		}
	}
	for _, t := range slices.SortedFunc(slices.Values(types), func(a, b record.Type) int { return cmp.Compare(a.Name, b.Name) }) {
		add(t.Name, false, t.API)
	}
	for _, s := range slices.SortedFunc(slices.Values(services), func(a, b record.Service) int { return cmp.Compare(a.Name, b.Name) }) {
		add(s.Name, true, s.API)
	}
	return own
}

// checkNames refuses names that collide with those of the cluster's other types
// and services. A service with no routees holds no name, as nobody can delete it.
func checkNames(v *View, own []openapi.Published) error {
	others, _ := v.Published()
	others = slices.DeleteFunc(others, func(other openapi.Published) bool {
		return slices.ContainsFunc(own, func(p openapi.Published) bool { return p.Name == other.Name && p.Service == other.Service })
	})
	if err := openapi.Check(own, others); err != nil {
		return fmt.Errorf("this worker's names collide with those in the cluster: %w", err)
	}
	return nil
}
