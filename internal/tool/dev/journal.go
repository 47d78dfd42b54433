package dev

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
)

const (
	// A record's header is its body's length, its body's checksum, and a checksum of those two.
	headerSize = 12
	// The file is rewritten once it is twice what the last rewrite left, and this much more.
	journalSlack = 4 << 20
)

// record is the writes of one command or script. They are kept all together or not at all.
type record [][]string

// journal is the embedded store's file. Only flush may be called concurrently.
type journal struct {
	path        string
	size, limit int
	appended    atomic.Uint64

	mu     sync.Mutex // held while syncing, and while file is replaced
	file   *os.File
	synced uint64
}

// replay applies every whole record. A last one that a crash has torn was never acknowledged.
func (j *journal) replay(apply func(record) error) error {
	data, err := os.ReadFile(j.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for at := 0; at < len(data); {
		body, end, whole := unframe(data[at:])
		// After a power cut a file can be longer than what reached the disk, and end in zeros.
		if !whole && len(bytes.TrimLeft(data[at+end:], "\x00")) == 0 {
			return nil
		}
		var r record
		if !whole || gob.NewDecoder(bytes.NewReader(body)).Decode(&r) != nil {
			return fmt.Errorf("%s is damaged at byte %d; restore it, or remove it to start with no data", j.path, at)
		}
		if err := apply(r); err != nil {
			return fmt.Errorf("replay %s at byte %d: %w", j.path, at, err)
		}
		at += end
	}
	return nil
}

// unframe reads the first record. If that is not whole, end is as far as it can be told to reach.
func unframe(data []byte) (body []byte, end int, whole bool) {
	if len(data) < headerSize || crc32.ChecksumIEEE(data[:8]) != binary.BigEndian.Uint32(data[8:]) {
		return nil, min(len(data), headerSize), false
	}
	end = headerSize + int(binary.BigEndian.Uint32(data))
	if end > len(data) {
		return nil, len(data), false
	}
	body = data[headerSize:end]
	return body, end, crc32.ChecksumIEEE(body) == binary.BigEndian.Uint32(data[4:])
}

func frame(r record) []byte {
	buffer := bytes.NewBuffer(make([]byte, headerSize, 512))
	_ = gob.NewEncoder(buffer).Encode(r) // strings into memory never fail
	data := buffer.Bytes()
	binary.BigEndian.PutUint32(data, uint32(len(data)-headerSize))
	binary.BigEndian.PutUint32(data[4:], crc32.ChecksumIEEE(data[headerSize:]))
	binary.BigEndian.PutUint32(data[8:], crc32.ChecksumIEEE(data[:8]))
	return data
}

func (j *journal) append(r record) error {
	n, err := j.file.Write(frame(r))
	j.size += n
	j.appended.Add(1)
	return err
}

func (j *journal) needsRewrite() bool { return j.size > j.limit }

// flush returns once all that has been appended is on disk. Callers share one sync.
func (j *journal) flush() error {
	needed := j.appended.Load()
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.synced >= needed {
		return nil
	}
	covered := j.appended.Load()
	if err := j.file.Sync(); err != nil {
		return err
	}
	j.synced = covered
	return nil
}

// rewrite replaces the file with these records. A crash leaves the old file or the new one.
func (j *journal) rewrite(records iter.Seq[record]) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	next, err := os.OpenFile(j.path+".new", os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	w, size := bufio.NewWriter(next), 0
	for r := range records {
		n, _ := w.Write(frame(r)) // Flush reports it
		size += n
	}
	// Windows renames no file that is open.
	if err := errors.Join(w.Flush(), next.Sync(), next.Close(), j.close()); err != nil {
		return err
	}
	if err := os.Rename(next.Name(), j.path); err != nil {
		return err
	}
	if err := syncDir(filepath.Dir(j.path)); err != nil {
		return err
	}
	j.size, j.limit, j.synced = size, 2*size+journalSlack, j.appended.Load()
	j.file, err = os.OpenFile(j.path, os.O_WRONLY|os.O_APPEND, 0)
	return err
}

func (j *journal) close() error {
	if j.file == nil {
		return nil
	}
	file := j.file
	j.file = nil
	return file.Close()
}

func syncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil // it has no such call
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
