package record

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
)

// API names the description of a type's or a service's public methods. Records
// hold only the digest, and View.APIs has each text once, however many members
// publish it. The zero value is no description.
type API struct {
	Digest string
	// Text is known only to the process that publishes it.
	Text string
}

// NewAPI returns the API with a text, which may be empty.
func NewAPI(text string) API {
	if text == "" {
		return API{}
	}
	sum := sha256.Sum256([]byte(text))
	return API{Digest: hex.EncodeToString(sum[:16]), Text: text}
}

// MarshalText writes the digest.
func (a API) MarshalText() ([]byte, error) { return []byte(a.Digest), nil }

// UnmarshalText reads the digest.
func (a *API) UnmarshalText(digest []byte) error {
	*a = API{Digest: string(digest)}
	return nil
}

// publish stores a description that v lacks.
func (c *ViewChange) publish(v *View, a API) {
	if field := sectionAPI + "/" + a.Digest; a.Text != "" && v.APIs[a.Digest] == "" && !slices.Contains(c.Edits, field) {
		c.Set(field, a.Text)
	}
}

// dropUnusedAPIs removes the descriptions that no live member, no catalog entry
// and none of joining names. The catalog's types for which gone is true do not
// count. The change must expect v's head, or it could race with a new use.
func (c *ViewChange) dropUnusedAPIs(v *View, joining []Type, gone func(name string) bool) {
	used := map[string]bool{}
	for _, t := range joining {
		used[t.API.Digest] = true
	}
	for name, t := range v.Types {
		if !gone(name) {
			used[t.API.Digest] = true
		}
	}
	for _, m := range v.Members {
		for i := 0; m.Live() && i < len(m.Types); i++ {
			used[m.Types[i].API.Digest] = true
		}
	}
	for _, s := range v.Services {
		used[s.API.Digest] = true
	}
	for _, o := range v.Offers {
		if v.Members[o.Member].Live() {
			used[o.Service.API.Digest] = true
		}
	}
	for digest := range v.APIs {
		if !used[digest] {
			c.Set(sectionAPI+"/"+digest, "")
		}
	}
}
