package key

// Range selects keys. Its texts are encoded, and an empty one sets no bound.
type Range struct {
	// Equal is the leading parts that the keys have.
	Equal string `json:"equal,omitempty"`
	// From, which is included, and To, which is not, bound the part after those.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// After is a whole key. Only those that come after it, in the range's direction, are selected.
	After   string `json:"after,omitempty"`
	Reverse bool   `json:"reverse,omitempty"`
}

// Bounds returns the first text that is selected, and the first that no longer is. A
// selected key stays between them whatever UTF-8 follows it.
func (r Range) Bounds() (from, before string) {
	from, before = max(r.Equal+r.From, Least), r.Equal+End
	if r.To != "" {
		before = r.Equal + r.To
	}
	switch {
	case r.After == "":
	case r.Reverse:
		before = min(before, r.After)
	default:
		from = max(from, r.After+End)
	}
	return from, before
}
