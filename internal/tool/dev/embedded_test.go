package dev

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

type embeddedFixture struct {
	*embedded
	t      *testing.T
	client *redis.Client
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// openCopy opens a store on these bytes, as a crash would have left them.
func openCopy(t *testing.T, content []byte) (embeddedFixture, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), journalFile)
	must(t, os.WriteFile(path, content, 0o600))
	e, err := openEmbedded(path, loopback+":0")
	if err != nil {
		return embeddedFixture{}, err
	}
	client := redis.NewClient(&redis.Options{Addr: e.front.Addr().String(), MaxRetries: -1})
	t.Cleanup(func() { _, _ = client.Close(), e.close() })
	return embeddedFixture{e, t, client}, nil
}

func mustOpen(t *testing.T, content []byte) embeddedFixture {
	t.Helper()
	f, err := openCopy(t, content)
	must(t, err)
	return f
}

// do returns the file as it is when the answer has come.
func (f embeddedFixture) do(args ...any) []byte {
	f.t.Helper()
	must(f.t, f.client.Do(f.t.Context(), args...).Err())
	content, err := os.ReadFile(f.journal.path)
	must(f.t, err)
	return content
}

func TestEveryKindOfValueComesBack(t *testing.T) {
	f := mustOpen(t, nil)
	f.do("SET", "text", "\xff\x00\r\n")
	f.do("RPUSH", "list", "b", "a")
	f.do("SADD", "set", "x")
	written := f.do("EVAL", `redis.call('HSET', 'hash', 'a', 1, 'b', 2) redis.call('HDEL', 'hash', 'a')
		redis.call('ZADD', 'scores', '1799999999999', 'm', -1, 'n') redis.pcall('HSET', 'text', 'wrong', 'type')
		return redis.call('HSET', 'hash', 'id', redis.call('XADD', 'log', 'MAXLEN', 9, '*', 'k', '*'))`, 0)
	if after := f.do("HDEL", "hash", "absent"); !bytes.Equal(after, written) {
		t.Error("a command that changed nothing was written")
	}
	replayed := mustOpen(t, written)
	rewritten := mustOpen(t, replayed.do("PING"))
	if want := f.data.Dump(); replayed.data.Dump() != want || rewritten.data.Dump() != want {
		t.Errorf("got\n%s\nand then\n%s\nwant\n%s", replayed.data.Dump(), rewritten.data.Dump(), want)
	}
	if err := f.client.SPop(t.Context(), "set").Err(); err == nil || !strings.Contains(err.Error(), "cannot keep") {
		t.Errorf("got %v for a write that cannot be replayed", err)
	}
}

func TestATornWriteIsDroppedWholeAndDamageIsRefused(t *testing.T) {
	f := mustOpen(t, nil)
	first := f.do("HSET", "h", "a", "1")
	want := f.data.Dump()
	both := f.do("EVAL", "redis.call('HSET', 'h', 'a', 2) return redis.call('HSET', 'h', 'b', 2)", 0)
	for _, cut := range []int{len(first) + 1, len(first) + headerSize, len(both) - 1} {
		for _, zeros := range []int{0, 4096} {
			torn := mustOpen(t, append(bytes.Clone(both[:cut]), make([]byte, zeros)...))
			if got := torn.data.Dump(); got != want {
				t.Errorf("cut at %d, got\n%s", cut, got)
			}
			if got := mustOpen(t, torn.do("HSET", "h", "c", "3")).data.HGet("h", "c"); got != "3" {
				t.Errorf("cut at %d, the next write came back as %q", cut, got)
			}
		}
	}
	for _, at := range []int{0, len(first) - 1} {
		damaged := bytes.Clone(both)
		damaged[at] ^= 0x40
		if _, err := openCopy(t, damaged); err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Errorf("got %v with byte %d changed", err, at)
		}
	}
}

func TestTheFileStaysBounded(t *testing.T) {
	f := mustOpen(t, nil)
	const size = 1 << 20
	var content []byte
	for i := range 12 {
		if content = f.do("HSET", "h", "big", strings.Repeat("x", size), "n", i); len(content) > 3*size+journalSlack {
			t.Fatalf("the file has %d bytes", len(content))
		}
	}
	if got := mustOpen(t, content).data.HGet("h", "n"); got != "11" {
		t.Errorf("got write %q as the last", got)
	}
}

func TestAWriteThatCannotBeKeptIsNotAnswered(t *testing.T) {
	f := mustOpen(t, nil)
	must(t, f.journal.file.Close())
	if f.client.HSet(t.Context(), "h", "a", "1").Err() == nil || f.client.HGet(t.Context(), "h", "a").Err() == nil || len(f.lost) != 1 {
		t.Error("the store went on without its file")
	}
}
