package config

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"
)

// Bytes is a size, written as "4096", "1MB" (powers of 1000) or "256MiB"
// (powers of 1024).
type Bytes int64

// sizePattern refuses two forms that the library takes: a bare M, on which
// programs disagree, and a comma, which would make 15MB of 1,5MB.
var sizePattern = regexp.MustCompile(`(?i)^[0-9]+(\.[0-9]+)? *(b|[kmgt](b|i|ib))?$`)

func parseBytes(s string) (Bytes, error) {
	s = strings.TrimSpace(s)
	size, err := humanize.ParseBigBytes(s) // ParseBytes goes through a float, and can be a byte short.
	switch {
	case err != nil || !sizePattern.MatchString(s):
		return 0, fmt.Errorf("%q is not a size such as 4096, 500kB or 2MiB", s)
	case !size.IsInt64():
		return 0, fmt.Errorf("%q is too large", s)
	}
	return Bytes(size.Int64()), nil
}

// UnmarshalText reads a size. A fraction of a byte is dropped.
func (b *Bytes) UnmarshalText(text []byte) error {
	size, err := parseBytes(string(text))
	if err == nil {
		*b = size
	}
	return err
}

// String uses the largest binary unit that loses nothing. The library's would round.
func (b Bytes) String() string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for b != 0 && b%1024 == 0 && len(units) > 1 {
		b, units = b/1024, units[1:]
	}
	return fmt.Sprintf("%d%s", int64(b), units[0])
}
