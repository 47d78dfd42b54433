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

// trickle gives a little at a time.
type trickle struct{ io.Reader }

func (r trickle) Read(b []byte) (int, error) { return r.Reader.Read(b[:min(len(b), 32)]) }

// Searching this line again after each read would search 1 TiB.
func TestALongLineIsSearchedOnce(t *testing.T) {
	const size = 8 << 20
	began := time.Now()
	line, err := newLineReader(trickle{strings.NewReader(strings.Repeat("x", size) + "\n")}, maxLineBytes).next()
	if took := time.Since(began); len(line) != size || err != nil || took > 10*time.Second {
		t.Errorf("got %d of %d bytes in %v: %v", len(line), size, took, err)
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

func TestSpoolingStopsAtALineThatIsTooLong(t *testing.T) {
	const limit, short = 1 << 20, "\xff\xfea\x00\r\x00\n\x00b\x00"
	var copied strings.Builder
	if err := spool(&copied, strings.NewReader(short), limit); err != nil || copied.String() != short {
		t.Errorf("copied %q, %v; want the same bytes", copied.String(), err)
	}
	copied.Reset()
	err := spool(&copied, strings.NewReader("first\n"+strings.Repeat("x", 8*limit)), limit)
	if err == nil || !strings.HasPrefix(err.Error(), "line 2: it is longer") || copied.Len() > 2*limit {
		t.Errorf("copied %d bytes, %v", copied.Len(), err)
	}
}
