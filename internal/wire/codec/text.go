package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// ErrTextTooLarge means that a text is over its limit once it is UTF-8.
var ErrTextTooLarge = errors.New("is too large in UTF-8")

// Text is what an editor or a shell saved, as UTF-8 with no byte-order mark.
type Text struct {
	UTF8 []byte

	mark int // the length of the byte-order mark
	unit int // the size of a code unit in the source, or 0 for UTF-8
}

// ReadText decodes data, which must begin with an ASCII character or a
// byte-order mark if it is UTF-16. The bytes count for more than the charset,
// which libraries often declare by default: it matters only to data that is
// not Unicode. UTF-8 is not copied, and nothing is allocated for a text that
// would outgrow limit. An error completes a sentence that starts with its subject.
func ReadText(data []byte, charset string, limit int) (Text, error) {
	starts := func(prefix string) bool { return bytes.HasPrefix(data, []byte(prefix)) }
	switch {
	case starts("\xff\xfe\x00\x00"), starts("\x00\x00\xfe\xff"):
		return Text{}, errors.New("is in UTF-32; encode it as UTF-8")
	case starts("\xff\xfe"):
		return Text{mark: 2, unit: 2}.convert(data, "UTF-16", nextUTF16(binary.LittleEndian), limit)
	case starts("\xfe\xff"):
		return Text{mark: 2, unit: 2}.convert(data, "UTF-16", nextUTF16(binary.BigEndian), limit)
	case looksWide(data, 1):
		return Text{unit: 2}.convert(data, "UTF-16", nextUTF16(binary.LittleEndian), limit)
	case looksWide(data, 0):
		return Text{unit: 2}.convert(data, "UTF-16", nextUTF16(binary.BigEndian), limit)
	}
	rest := bytes.TrimPrefix(data, []byte("\ufeff"))
	t := Text{UTF8: rest, mark: len(data) - len(rest)}
	switch {
	case utf8.Valid(rest):
		return t, nil
	case t.mark == 0 && isWestern(charset):
		return Text{unit: 1}.convert(data, "Windows-1252", nextWestern, limit)
	}
	return t.convert(data, "UTF-8", nextUTF8, limit) // which finds the place
}

// SourceOffset turns an offset in t.UTF8 into one in the data as it was sent.
func (t Text) SourceOffset(at int) int {
	if t.unit == 0 {
		return t.mark + at
	}
	units := 0
	for _, r := range string(t.UTF8[:at]) {
		units += utf16.RuneLen(r)
	}
	return t.mark + units*t.unit
}

// A nextRune reads the first character of data. Its size is 0 if it is malformed.
type nextRune func(data []byte) (r rune, size int)

// convert does not use x/text's decoders, which replace what is malformed
// without a word.
func (t Text) convert(data []byte, encoding string, next nextRune, limit int) (Text, error) {
	length := 0
	for at := t.mark; at < len(data); {
		r, size := next(data[at:])
		if size == 0 {
			return Text{}, fmt.Errorf("is not valid %s at byte %d; encode it as UTF-8", encoding, at)
		}
		at, length = at+size, length+utf8.RuneLen(r)
	}
	if length > limit {
		return Text{}, fmt.Errorf("%w, where it has %d bytes and the limit is %d", ErrTextTooLarge, length, limit)
	}
	t.UTF8 = make([]byte, 0, length)
	for at := t.mark; at < len(data); {
		r, size := next(data[at:])
		at, t.UTF8 = at+size, utf8.AppendRune(t.UTF8, r)
	}
	return t, nil
}

// looksWide reports whether data starts with an ASCII character of two bytes,
// the one at index high being zero. No text in UTF-8 has a NUL there.
func looksWide(data []byte, high int) bool {
	return len(data) >= 2 && data[high] == 0 && data[1-high] != 0 && data[1-high] < utf8.RuneSelf
}

// isWestern takes ISO 8859-1 for Windows-1252, as browsers do.
func isWestern(charset string) bool {
	switch strings.ToLower(charset) {
	case "iso-8859-1", "iso8859-1", "iso_8859-1", "latin1", "latin-1", "windows-1252", "cp1252":
		return true
	}
	return false
}

func nextUTF8(data []byte) (rune, int) {
	r, size := utf8.DecodeRune(data)
	if r == utf8.RuneError && size == 1 {
		return 0, 0
	}
	return r, size
}

func nextWestern(data []byte) (rune, int) {
	if r := charmap.Windows1252.DecodeByte(data[0]); r != utf8.RuneError {
		return r, 1
	}
	return 0, 0
}

func nextUTF16(order binary.ByteOrder) nextRune {
	return func(data []byte) (rune, int) {
		if len(data) < 2 {
			return 0, 0
		}
		r := rune(order.Uint16(data))
		if !utf16.IsSurrogate(r) {
			return r, 2
		}
		if len(data) >= 4 {
			if r = utf16.DecodeRune(r, rune(order.Uint16(data[2:]))); r != utf8.RuneError {
				return r, 4
			}
		}
		return 0, 0
	}
}
