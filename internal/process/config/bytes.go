package config

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// Bytes is a size, written as "4096", "1MB" (powers of 1000) or "256MiB"
// (powers of 1024).
type Bytes int64

var (
	sizePattern = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?) *([a-z]*)$`)
	// Kubernetes writes Mi for MiB. A bare M is refused, since programs
	// disagree on what it means.
	sizeUnits = map[string]int64{
		"": 1, "b": 1,
		"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
		"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
	}
)

func parseBytes(s string) (Bytes, error) {
	m := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(s)))
	if m == nil || sizeUnits[m[2]] == 0 {
		return 0, fmt.Errorf("%q is not a size such as 4096, 500kB or 2MiB", s)
	}
	size, ok := new(big.Rat).SetString(m[1])
	if !ok || size.Mul(size, big.NewRat(sizeUnits[m[2]], 1)).Cmp(big.NewRat(math.MaxInt64, 1)) > 0 {
		return 0, fmt.Errorf("%q is too large", s)
	}
	return Bytes(new(big.Int).Quo(size.Num(), size.Denom()).Int64()), nil
}

// UnmarshalText reads a size. A fraction of a byte is dropped.
func (b *Bytes) UnmarshalText(text []byte) error {
	size, err := parseBytes(string(text))
	if err == nil {
		*b = size
	}
	return err
}

// String uses the largest binary unit that loses nothing.
func (b Bytes) String() string {
	for _, unit := range []string{"TiB", "GiB", "MiB", "KiB"} {
		if size := sizeUnits[strings.ToLower(unit)]; b != 0 && int64(b)%size == 0 {
			return strconv.FormatInt(int64(b)/size, 10) + unit
		}
	}
	return strconv.FormatInt(int64(b), 10) + "B"
}
