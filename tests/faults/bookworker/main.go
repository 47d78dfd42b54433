// Command bookworker hosts books, each with a table of lines and an entry in an index.
//
// With BOOK_INDEX=off it lacks the index. While the file that BOOK_GATE names
// exists, the books whose ids begin with "gated" wait for their entries.
package main

import (
	"os"
	"strings"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

type book struct {
	// N is the number of the last line, or what was set.
	N int64 `json:"n"`
}

type entryKey struct {
	Book string `json:"book"`
	N    int64  `json:"n"`
}

type filling struct {
	Lines  int   `json:"lines"`
	Millis int64 `json:"ttl_ms,omitempty"`
}

type page struct {
	After int64 `json:"after,omitempty"`
}

var (
	books = sk.Entity[string, book]("book", sk.Deletable())
	lines = sk.Table[int64, int64](books, "lines")

	_ = sk.DefineCommand(books, "write", write, sk.Public)
	_ = sk.DefineCommand(books, "set", sk.NoResult(set), sk.Public)
	_ = sk.DefineCommand(books, "fill", sk.NoResult(fill), sk.Public)
	_ = sk.DefineQuery(books, "lines", read, sk.Public)
)

func main() {
	if os.Getenv("BOOK_INDEX") != "off" {
		sk.Index(books, "latest", entries, sk.Public)
	}
	sk.Main(func(app *sk.App) { app.Host(books) })
}

func entries(id string, b *book) []sk.Entry[entryKey, sk.None] {
	for strings.HasPrefix(id, "gated") {
		if _, err := os.Stat(os.Getenv("BOOK_GATE")); err != nil {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return []sk.Entry[entryKey, sk.None]{{Key: entryKey{id, b.N}}}
}

func write(t *sk.Turn, b *book, value int64) (int64, error) {
	b.N = lines.Append(t, value)
	return b.N, nil
}

func set(_ *sk.Turn, b *book, n int64) error {
	b.N = n
	return nil
}

// fill adds lines, which expire if it is given a time.
func fill(t *sk.Turn, b *book, in filling) error {
	var expires time.Time
	if in.Millis > 0 {
		expires = t.Now().Add(time.Duration(in.Millis) * time.Millisecond)
	}
	for range in.Lines {
		b.N++
		lines.PutUntil(t, b.N, b.N, expires)
	}
	return nil
}

// read returns the number and the value of the next lines.
func read(t *sk.Turn, _ *book, in page) ([][2]int64, error) {
	found := [][2]int64{}
	for n, value := range lines.Scan(t, sk.Range[int64]{After: &in.After, Limit: 1000}) {
		found = append(found, [2]int64{n, value})
	}
	return found, nil
}
