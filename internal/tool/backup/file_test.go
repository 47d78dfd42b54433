package backup

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

// letters is a line that never ends, and counts what is read of it.
type letters struct{ read int }

func (l *letters) Read(b []byte) (int, error) {
	l.read += copy(b, bytes.Repeat([]byte{'x'}, len(b)))
	return len(b), nil
}

func TestALineIsReadNoFurtherThanTheLimit(t *testing.T) {
	const limit = 1 << 20
	endless := new(letters)
	lines := newLineReader(io.MultiReader(strings.NewReader(strings.Repeat("y", limit-1)+"\n"), endless), limit)
	if line, err := lines.next(); len(line) != limit-1 || err != nil {
		t.Fatalf("at the limit: got %d bytes, %v", len(line), err)
	}
	if _, err := lines.next(); err == nil || !strings.Contains(err.Error(), "longer than") || endless.read > limit+2*bufferBytes {
		t.Errorf("beyond the limit: got %v after %d bytes", err, endless.read)
	}
}

// Searching this line again after each read of 4 KiB would search 512 GiB.
func TestALongLineCostsWhatShortOnesDo(t *testing.T) {
	const size = 64 << 20
	took := func(lineBytes int) time.Duration {
		lines := newLineReader(strings.NewReader(strings.Repeat(strings.Repeat("x", lineBytes-1)+"\n", size/lineBytes)), maxLineBytes)
		began := time.Now()
		for range size / lineBytes {
			if line, err := lines.next(); len(line) != lineBytes-1 || err != nil {
				t.Fatalf("got %d bytes, %v", len(line), err)
			}
		}
		return time.Since(began)
	}
	if short, long := took(4<<10), took(size); long > 20*short+5*time.Second {
		t.Errorf("one line took %v, and the same bytes in short lines %v", long, short)
	}
}

func TestAFileSurvivesAWindowsShell(t *testing.T) {
	var file strings.Builder
	w := newWriter(&file)
	for _, r := range []*row{{Kind: kindHeader, Format: fileFormat}, {Kind: kindLock, Name: strings.Repeat("é", bufferBytes)}} {
		if err := w.write(r); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.finish(1, false); err != nil {
		t.Fatal(err)
	}
	spaced := strings.ReplaceAll(file.String(), "\n", "\r\n\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(spaced)
	for name, text := range map[string]string{"BOM": "\ufeff" + spaced, "UTF-16": wide, "no last newline": strings.TrimSpace(spaced)} {
		if _, _, err := read(t.Context(), strings.NewReader(text), func(*row) error { return nil }); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
