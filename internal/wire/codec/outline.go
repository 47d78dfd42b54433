package codec

import (
	"fmt"
	"slices"
	"strings"
)

// Outline describes the JSON of the type, with as few Go names as it can. It is stored as a digest, so
// the same type must keep its outline in every release.
func (c *Codec) Outline() string { return c.root.outline(nil) }

var formWords = map[form]string{
	formBool: "bool", formInt: "integer", formUint: "integer", formFloat: "number", formNumber: "number", formString: "string",
	formBytes: "bytes", formText: "text", formCustom: "any", formAny: "any", formList: "list", formMap: "map", formStruct: "object",
}

func (s *shape) outline(within []*shape) string {
	s = s.deref()
	if slices.Contains(within, s) {
		return "itself"
	}
	within = append(slices.Clip(within), s)
	var parts []string
	switch s.form { //nolint:exhaustive // The other forms say it all.
	case formList, formMap:
		parts = append(parts, s.elem.outline(within))
	case formStruct:
		for _, f := range s.fields {
			parts = append(parts, fmt.Sprintf("%q%t%s", f.name, f.quoted, f.shape.outline(within)))
		}
	case formText, formCustom:
		parts = append(parts, s.typ.Name()) // nothing else tells of a type that marshals itself
	}
	slices.Sort(parts)
	return formWords[s.form] + "(" + strings.Join(parts, "") + ")"
}
