package key

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Kind is what one part of a key holds.
type Kind string

// The kinds.
const (
	String  Kind = "string"
	Integer Kind = "integer"
	Time    Kind = "time"
	Boolean Kind = "boolean"
)

// Part is one part of a key. The only part of a key that is no object has no name.
type Part struct {
	Name string
	Kind Kind
}

// Shape lists a key's parts, in their order.
type Shape []Part

// MaxParts is how many parts a key may have.
const MaxParts = 8

// A name is a parameter of a URL too, where those with an underscore first are the gateway's.
var partName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,63}$`)

// Check returns why the shape cannot be a key's, or nil.
func (s Shape) Check() error {
	if len(s) == 0 || len(s) > MaxParts {
		return fmt.Errorf("it has %d parts; give it 1 to %d", len(s), MaxParts)
	}
	for i, p := range s {
		switch {
		case !slices.Contains([]Kind{String, Integer, Time, Boolean}, p.Kind):
			return fmt.Errorf("%s is of the kind %.40q; make it a string, an integer, a time or a boolean", p, p.Kind)
		case !partName.MatchString(p.Name) && !s.Scalar():
			return fmt.Errorf("the name of part %.80q must match %s", p.Name, partName)
		case s.place(p.Name) != i:
			return fmt.Errorf("two parts are named %q", p.Name)
		}
	}
	return nil
}

// Scalar reports whether the key's JSON is its one part, and no object.
func (s Shape) Scalar() bool { return len(s) == 1 && s[0].Name == "" }

func (s Shape) place(name string) int {
	return slices.IndexFunc(s, func(p Part) bool { return p.Name == name })
}

// Reads reports whether keys that were stored in another shape mean the same in s. A part may be renamed, but not moved.
func (s Shape) Reads(stored Shape) bool {
	return slices.EqualFunc(s, stored, func(p, was Part) bool {
		return p.Kind == was.Kind && (p.Name == was.Name || stored.place(p.Name) < 0)
	})
}

func (s Shape) String() string {
	words := make([]string, len(s))
	for i, p := range s {
		words[i] = strings.TrimPrefix(p.Name+":"+string(p.Kind), ":")
	}
	return strings.Join(words, " ")
}

// MarshalText writes "integer", or "customer:string placed:time".
func (s Shape) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads that.
func (s *Shape) UnmarshalText(text []byte) error {
	*s = nil
	for word := range strings.FieldsSeq(string(text)) {
		name, kind, named := strings.Cut(word, ":")
		if !named {
			name, kind = "", name
		}
		*s = append(*s, Part{name, Kind(kind)})
	}
	return nil
}

// Parameter is the part's name in a URL.
func (p Part) Parameter() string {
	if p.Name == "" {
		return "key"
	}
	return p.Name
}

func (p Part) String() string {
	if p.Name == "" {
		return "the key"
	}
	return fmt.Sprintf("the key's part %q", p.Name)
}

// FromText encodes a part that is spelt as in a URL. An error reads on from a subject: "must be…".
func (p Part) FromText(text string) (string, error) {
	switch p.Kind {
	case String:
		return Text(text)
	case Integer:
		if n, err := strconv.ParseUint(text, 10, 64); err == nil {
			return Uint(n), nil
		} else if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return Int(n), nil
		}
		return "", fmt.Errorf("must be an integer of 64 bits, not %.40q", text)
	case Boolean:
		if word := strings.ToLower(text); word == "true" || word == "false" {
			return Bool(word == "true"), nil
		}
		return "", fmt.Errorf("must be true or false, not %.40q", text)
	case Time:
		t, err := time.Parse(time.RFC3339, text)
		if err != nil && strings.Contains(text, " ") {
			return "", fmt.Errorf("must be a time such as 2030-01-31T09:00:00Z, not %.40q; in a URL, write + as %%2B", text)
		} else if err != nil {
			return "", fmt.Errorf("must be a time such as 2030-01-31T09:00:00Z, not %.40q", text)
		}
		return Instant(t)
	}
	return "", fmt.Errorf("is of the unknown kind %.40q", p.Kind)
}

// FromJSON encodes a part's JSON.
func (p Part) FromJSON(raw []byte) (encoded string, err error) {
	text := string(bytes.TrimSpace(raw))
	if (p.Kind == String || p.Kind == Time) && (!strings.HasPrefix(text, `"`) || json.Unmarshal(raw, &text) != nil) {
		return "", fmt.Errorf("%s must be a JSON string", p)
	}
	if encoded, err = p.FromText(text); err != nil {
		return "", fmt.Errorf("%s %w", p, err)
	}
	return encoded, nil
}

// FromJSON encodes a whole key's JSON.
func (s Shape) FromJSON(raw []byte) (string, error) {
	encoded, parts, err := s.LeadingFromJSON(raw)
	if err == nil && parts < len(s) {
		return "", fmt.Errorf("%s is missing", s[parts])
	}
	return encoded, err
}

// LeadingFromJSON is FromJSON for an object that may lack the last parts. It returns how many it has.
func (s Shape) LeadingFromJSON(raw []byte) (encoded string, parts int, err error) {
	if s.Scalar() {
		encoded, err = s[0].FromJSON(raw)
		return encoded, 1, err
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(raw, &members) != nil {
		return "", 0, fmt.Errorf("the key must be an object with the parts %q", s)
	}
	for ; parts < len(s) && members[s[parts].Name] != nil; parts++ {
		part, err := s[parts].FromJSON(members[s[parts].Name])
		if err != nil {
			return "", 0, err
		}
		encoded += part
		delete(members, s[parts].Name)
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if s.place(name) < 0 {
			return "", 0, fmt.Errorf("the key has no part %.40q; its parts are %q", name, s)
		}
	}
	if len(members) > 0 {
		return "", 0, fmt.Errorf("%s is missing", s[parts])
	}
	return encoded, parts, nil
}

// JSON decodes a key, or its leading parts.
func (s Shape) JSON(key string) (json.RawMessage, error) {
	values, err := Values(key)
	if err != nil || len(values) > len(s) {
		return nil, errDamaged
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	for i, value := range values {
		if !s.Scalar() {
			out.WriteString(`,"` + s[i].Name + `":`)
		}
		if err := encoder.Encode(value); err != nil {
			return nil, errDamaged
		}
		out.Truncate(out.Len() - len("\n"))
	}
	if s.Scalar() {
		return out.Bytes(), nil
	}
	return []byte("{" + strings.TrimPrefix(out.String(), ",") + "}"), nil
}

// controls are the parameters of a query that are no parts. A mistyped one must not be ignored, since
// the answer would be to another question. A bare underscore is what browsers' libraries add against caches.
var controls = []string{"_from", "_to", "_order", "_limit", "_cursor", "_"}

// FromQuery reads a URL's parameters: leading parts by their names, _from, _to and _order.
// It leaves the other controls to its caller.
func (s Shape) FromQuery(query url.Values) (r Range, err error) {
	given := 0
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch known := slices.ContainsFunc(s, func(p Part) bool { return p.Parameter() == name }); {
		case len(query[name]) > 1:
			return r, fmt.Errorf("parameter %.40q appears twice; send it once", name)
		case known:
			given++
		case !slices.Contains(controls, name):
			return r, fmt.Errorf("parameter %.40q is unknown; the key's parts are %s, and the others are _from, _to, _order, _limit and _cursor", name, s.parameters())
		}
	}
	read := func(name string, p Part) (part string) {
		if err == nil && query.Has(name) {
			if part, err = p.FromText(query.Get(name)); err != nil {
				err = fmt.Errorf("parameter %q %w", name, err)
			}
		}
		return part
	}
	for _, p := range s[:given] {
		if !query.Has(p.Parameter()) {
			return r, fmt.Errorf("parameter %q is required, since a later part of the key is given", p.Parameter())
		}
		r.Equal += read(p.Parameter(), p)
	}
	if given < len(s) {
		r.From, r.To = read("_from", s[given]), read("_to", s[given])
	} else if query.Has("_from") || query.Has("_to") {
		return r, errors.New("_from and _to bound the first part of the key that is not given, and all are given")
	}
	order := query.Get("_order")
	if order != "" && order != "asc" && order != "desc" {
		return r, fmt.Errorf(`parameter "_order" must be asc or desc, not %.40q`, order)
	}
	r.Reverse = order == "desc"
	return r, err
}

func (s Shape) parameters() string {
	names := make([]string, len(s))
	for i, p := range s {
		names[i] = strconv.Quote(p.Parameter())
	}
	return strings.Join(names, ", ")
}
