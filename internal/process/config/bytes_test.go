package config

import "testing"

func TestSizes(t *testing.T) {
	for text, want := range map[string]Bytes{
		"4096": 4096, "010": 10, "7B": 7, "500kB": 500_000, "1MB": 1e6, "8.2mb": 8_200_000, "1.5": 1,
		"2MiB": 2 << 20, "2Mi": 2 << 20, " 1.5 KIB ": 1536, "2048TiB": 1 << 51, "0": 0,
	} {
		got, err := parseBytes(text)
		again, _ := parseBytes(got.String())
		if err != nil || got != want || again != want {
			t.Errorf("%q gave %d (%[2]s), %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "1M", "1,5MB", "-1", "1e3", "1.2.3", "MiB", "1ib", "99999999TiB"} {
		if got, err := parseBytes(text); err == nil {
			t.Errorf("%q gave %s", text, got)
		}
	}
}
