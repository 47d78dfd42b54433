// Package key is the encoding of the keys of tables and indexes. The order of the encoded
// bytes is that of the values, part by part.
//
// A key is its parts in a row. Each begins with a letter for its kind and shows where it ends,
// so no part is a prefix of another, and a program that lacks the Go type can read it. An encoded
// key is valid UTF-8, and so travels in JSON. docs/stored-format.md has the forms.
package key

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// MaxBytes is the size of the longest key, as it is encoded.
const MaxBytes = 1024

// The first bytes of the parts. All lie between Least and End.
const (
	tagBoolean  = 'b'
	tagNegative = 'n'
	tagPositive = 'p'
	tagString   = 's'
	tagTime     = 't'
)

// Least sorts before every key, and End after every key and whatever may follow one.
const (
	Least = "a"
	End   = "\xff"
)

// A string ends in a byte that is below all of its own, so a shorter one sorts first.
const stringEnd = "\x01"

var (
	escape   = strings.NewReplacer("\x00", "\x02\x02", "\x01", "\x02\x03", "\x02", "\x02\x04")
	unescape = strings.NewReplacer("\x02\x02", "\x00", "\x02\x03", "\x01", "\x02\x04", "\x02")
)

// Text encodes a string, which must be UTF-8.
func Text(s string) (string, error) {
	if !utf8.ValidString(s) {
		return "", errors.New("is not valid UTF-8")
	}
	return string(tagString) + escape.Replace(s) + stringEnd, nil
}

// Bool encodes a truth value. False comes first.
func Bool(b bool) string {
	if b {
		return string(tagBoolean) + "1"
	}
	return string(tagBoolean) + "0"
}

// Uint encodes an integer as its count of digits, and those. So all integer types share one order.
func Uint(n uint64) string {
	digits := strconv.FormatUint(n, 10)
	return string([]byte{tagPositive, 'a' + byte(len(digits))}) + digits
}

// Int is Uint with negative numbers, whose count and digits run backwards.
func Int(n int64) string {
	if n >= 0 {
		return Uint(uint64(n))
	}
	digits := strconv.FormatUint(-uint64(n), 10)
	return string([]byte{tagNegative, 'z' - byte(len(digits))}) + complement(digits)
}

func complement(digits string) string {
	return strings.Map(func(r rune) rune { return '9' - r + '0' }, digits)
}

// A time is its seconds since the year 0 and its nanoseconds, in so many digits of base 36.
const (
	secondDigits, nanoDigits = 8, 6
	yearZero                 = -62_167_219_200
)

// Instant encodes a time, without its zone.
func Instant(t time.Time) (string, error) {
	if year := t.UTC().Year(); year < 0 || year > 9999 {
		return "", errors.New("is not in the years 0 to 9999")
	}
	return string(tagTime) + padded(t.Unix()-yearZero, secondDigits) + padded(int64(t.Nanosecond()), nanoDigits), nil
}

func padded(n int64, width int) string {
	digits := strconv.FormatInt(n, 36)
	return strings.Repeat("0", width-len(digits)) + digits
}

var errDamaged = errors.New("the stored key is damaged")

// cut decodes the first part of a key, as a string, a bool, an int64 below zero, a uint64 or a time.Time in UTC.
func cut(key string) (value any, rest string, err error) {
	if len(key) < 2 {
		return nil, "", errDamaged
	}
	take := func(from, to int) string {
		if to < from || to > len(key) {
			return ""
		}
		rest = key[to:]
		return key[from:to]
	}
	switch key[0] {
	case tagString:
		text, after, ended := strings.Cut(key[1:], stringEnd)
		if !ended {
			return nil, "", errDamaged
		}
		value, rest = unescape.Replace(text), after
	case tagBoolean:
		value, err = strconv.ParseBool(take(1, 2))
	case tagPositive:
		value, err = strconv.ParseUint(take(2, 2+int(key[1])-'a'), 10, 64)
	case tagNegative:
		value, err = strconv.ParseInt("-"+complement(take(2, 2+'z'-int(key[1]))), 10, 64)
	case tagTime:
		seconds, badSeconds := strconv.ParseInt(take(1, 1+secondDigits), 36, 64)
		nanos, badNanos := strconv.ParseInt(take(1+secondDigits, 1+secondDigits+nanoDigits), 36, 64)
		value, err = time.Unix(seconds+yearZero, nanos).UTC(), errors.Join(badSeconds, badNanos)
	default:
		err = errDamaged
	}
	if err != nil {
		return nil, "", errDamaged
	}
	return value, rest, nil
}

// Values decodes the parts of a key, each as cut gives it.
func Values(key string) (values []any, err error) {
	for key != "" {
		var value any
		value, key, err = cut(key)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

// Count returns the number that a key is, or zero if it is no single integer above that.
func Count(key string) uint64 {
	if key == "" || key[0] != tagPositive {
		return 0
	}
	value, rest, err := cut(key)
	if err != nil || rest != "" {
		return 0
	}
	return value.(uint64)
}

// CheckSize fails for a key that is too long to store.
func CheckSize(key string) error {
	if len(key) > MaxBytes {
		return fmt.Errorf("the key has %d bytes, and the limit is %d", len(key), MaxBytes)
	}
	return nil
}
