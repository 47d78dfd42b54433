package codec

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text returns data as UTF-8 with no byte-order mark. The data is UTF-8, or
// UTF-16 with a mark, where what is malformed becomes U+FFFD. An error
// completes a sentence that starts with its subject.
func Text(data []byte) ([]byte, error) {
	var err error
	good := len(data)
	// The library would return a copy of plain UTF-8, which nearly every request is.
	if !utf8.Valid(data) || bytes.HasPrefix(data, []byte("\ufeff")) {
		data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data) // None of its decoders fails.
		data, good, err = transform.Bytes(encoding.UTF8Validator, data)
	}
	// NUL is valid UTF-8, but no text has one. A secret with NULs would silently be another secret.
	if at := bytes.IndexByte(data, 0); at >= 0 {
		return nil, notText("has a NUL", at)
	}
	if err != nil {
		return nil, notText("is not valid UTF-8", good)
	}
	return data, nil
}

func notText(fault string, at int) error {
	return fmt.Errorf("%s at byte %d; it must be uncompressed, and in UTF-8 or in UTF-16 with a byte-order mark", fault, at)
}
