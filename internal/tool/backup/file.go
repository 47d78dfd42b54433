package backup

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"maps"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

const (
	// fileFormat is the version of the file that this code writes, and the highest that it reads.
	fileFormat = 2
	// maxLineBytes has room for the largest state with every byte escaped.
	maxLineBytes = 256 << 20
	bufferBytes  = 256 << 10
)

var newline = []byte{'\n'}

// tally is what the trailer says about the lines before it.
type tally struct {
	counts Counts
	sum    hash.Hash
}

func newTally() tally { return tally{Counts{}, sha256.New()} }

// add takes a line without its ending, so that the sum survives a change of those.
func (t tally) add(kind string, line []byte) {
	if kind != kindHeader {
		t.counts[kind]++
	}
	t.sum.Write(line)
	t.sum.Write(newline)
}

// seal returns the checksum, which covers the trailer's own facts too.
func (t tally) seal(trailer *row) string {
	t.sum.Write(fmt.Appendf(nil, "%d %t\n", trailer.Sequence, trailer.Running))
	return hex.EncodeToString(t.sum.Sum(nil))
}

type writer struct {
	tally
	out *bufio.Writer
}

func newWriter(out io.Writer) *writer {
	return &writer{newTally(), bufio.NewWriterSize(out, bufferBytes)}
}

func (w *writer) write(r *row) error {
	line := record.Line(r)
	if len(line)+len("\r\n") > maxLineBytes {
		return fmt.Errorf("the %s of %s %q is too large for a line of %d bytes", r.Kind, r.Prefix, r.ID, maxLineBytes)
	}
	w.add(r.Kind, line)
	_, err := w.out.Write(append(line, '\n'))
	return err
}

func (w *writer) finish(sequence uint64, running bool) error {
	trailer := &row{Kind: kindTrailer, Counts: w.counts, Sequence: sequence, Running: running}
	trailer.SHA256 = w.seal(trailer)
	if _, err := w.out.Write(append(record.Line(trailer), '\n')); err != nil {
		return err
	}
	return w.out.Flush()
}

// lineReader looks at each byte once. A bufio.Scanner searches a long line again after every read.
type lineReader struct {
	in    *bufio.Reader
	limit int
}

func newLineReader(in io.Reader, limit int) lineReader {
	// A Windows shell that redirects an export to a file may make UTF-16 of it.
	return lineReader{bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), bufferBytes), limit}
}

// next returns a line without the space around it, or io.EOF. It stops reading at the limit.
func (r lineReader) next() ([]byte, error) {
	var parts [][]byte
	for size := 0; ; {
		part, err := r.in.ReadSlice('\n')
		size += len(part)
		switch {
		case size > r.limit:
			return nil, fmt.Errorf("it is longer than %d bytes, which no export's is", r.limit)
		case errors.Is(err, bufio.ErrBufferFull):
			parts = append(parts, bytes.Clone(part))
		case err == nil, errors.Is(err, io.EOF) && size > 0:
			return bytes.TrimSpace(bytes.Join(append(parts, part), nil)), nil
		default:
			return nil, err
		}
	}
}

// Spool copies an export that can be read only once. It stops at a line that is too long.
func Spool(to io.Writer, from io.Reader) error { return spool(to, from, maxLineBytes) }

func spool(to io.Writer, from io.Reader, limit int) error {
	lines := newLineReader(io.TeeReader(from, to), limit)
	for number := 1; ; number++ {
		if _, err := lines.next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
}

// read visits every line between the header and the trailer. It returns those
// two if the file is whole, so only then can what it visited be trusted.
func read(ctx context.Context, in io.Reader, visit func(*row) error) (header, trailer *row, err error) {
	lines := newLineReader(in, maxLineBytes)
	t, number := newTally(), 0
	for ctx.Err() == nil {
		line, err := lines.next()
		if errors.Is(err, io.EOF) {
			break
		}
		number++
		if err != nil {
			return nil, nil, fmt.Errorf("line %d: %w", number, err)
		}
		if len(line) == 0 {
			continue
		}
		r := new(row)
		err = json.Unmarshal(line, r)
		switch {
		case header == nil:
			header, err = r, checkHeader(r)
		case trailer != nil:
			err = errors.New("something follows the trailer; a file holds one export and nothing else")
		case err != nil:
			err = fmt.Errorf("the file is cut off or damaged here (%w); copy or export it again", err)
		case r.Kind == kindTrailer:
			trailer, err = r, t.check(r)
		default:
			err = visit(r)
			if errors.As(err, new(writeError)) {
				return nil, nil, err
			}
			if err != nil {
				err = fmt.Errorf("this %.40q record cannot be used: %w", r.Kind, err)
			}
		}
		if err != nil {
			return nil, nil, fmt.Errorf("line %d: %w", number, err)
		}
		if trailer == nil {
			t.add(r.Kind, line)
		}
	}
	switch {
	case ctx.Err() != nil:
		return nil, nil, ctx.Err()
	case header == nil:
		return nil, nil, errors.New("the file is empty")
	case trailer == nil:
		return nil, nil, fmt.Errorf("line %d: the file is cut off, since no trailer follows; copy or export it again", number)
	}
	return header, trailer, nil
}

// writeError is a visitor's failure that is no fault of the line.
type writeError struct{ error }

func (e writeError) Unwrap() error { return e.error }

func checkHeader(r *row) error {
	switch {
	case r.Kind != kindHeader || r.Format < 1:
		return errors.New(`this is not the header of an export; import reads only what "shardkeel export" wrote, unchanged and uncompressed`)
	case r.Format > fileFormat:
		return fmt.Errorf("the file has format %d, but this program knows only formats up to %d; run a newer version of Shardkeel", r.Format, fileFormat)
	}
	return nil
}

func (t tally) check(trailer *row) error {
	if !maps.Equal(t.counts, trailer.Counts) {
		return fmt.Errorf("lines were lost or added: the trailer counts %s, but the file has %s", record.Line(trailer.Counts), record.Line(t.counts))
	}
	if t.seal(trailer) != trailer.SHA256 {
		return errors.New("the checksum does not match, so the file has been changed since the export; use an unchanged copy")
	}
	return nil
}
