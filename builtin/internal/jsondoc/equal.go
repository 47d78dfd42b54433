package jsondoc

import (
	"slices"
	"strconv"
	"strings"
)

// equal compares as the test operation does. The value want comes from the
// patch, so it has no removed members.
func equal(got, want value) bool {
	switch want := want.(type) {
	case *array:
		a, ok := got.(*array)
		return ok && slices.EqualFunc(a.items, want.items, equal)
	case *object:
		o, ok := got.(*object)
		return ok && o.live == want.live &&
			!slices.ContainsFunc(want.members, func(m member) bool { return !equal(o.get(m.name), m.value) })
	}
	s, ok := got.(scalar)
	return ok && s.equal(want.(scalar))
}

func (s scalar) equal(t scalar) bool {
	if s == t {
		return true
	}
	if s.isNumber() && t.isNumber() {
		return s.decimal() == t.decimal()
	}
	a, aIsString := s.text()
	b, bIsString := t.text()
	return aIsString && bIsString && a == b
}

func (s scalar) isNumber() bool { return s[0] == '-' || (s[0] >= '0' && s[0] <= '9') }

// A decimal is a number in a form that equal numbers share. It is never
// multiplied out, so 1e999999999 costs no more than its text.
type decimal struct {
	negative bool
	digits   string // with no zero at either end
	exponent int64
	// An exponent of more than 62 bits is compared by its spelling.
	vastExponent string
}

func (s scalar) decimal() decimal {
	mantissa, exponent, _ := strings.Cut(strings.ToLower(string(s)), "e")
	mantissa, negative := strings.CutPrefix(mantissa, "-")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimRight(whole+strings.TrimRight(fraction, "0"), "0") // trimmed first, to copy less
	d := decimal{negative: negative, digits: strings.TrimLeft(digits, "0"), exponent: int64(len(whole) - len(digits))}
	if d.digits == "" {
		return decimal{}
	}
	if n, err := strconv.ParseInt(exponent, 10, 63); err == nil {
		d.exponent += n
	} else {
		d.vastExponent = exponent
	}
	return d
}
