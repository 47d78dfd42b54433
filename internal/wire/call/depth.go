package call

import "bytes"

// MaxDepth is the deepest nesting of a state, a result, a message or an event. JSON
// libraries stop at 10,000 levels, and the runtime's records wrap a value in a few more.
const MaxDepth = 9990

// TooDeep reports whether a JSON value is nested more than MaxDepth levels.
func TooDeep(value []byte) bool {
	if len(value) <= 2*MaxDepth || bytes.Count(value, []byte{'['})+bytes.Count(value, []byte{'{'}) <= MaxDepth {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(value) && depth <= MaxDepth; i++ {
		switch c := value[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		}
	}
	return depth > MaxDepth
}
