package dev

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

var (
	// journaledWrites do the same when they are replayed, and make only what snapshot can write.
	journaledWrites = strings.Fields(`DEL UNLINK RENAME FLUSHALL FLUSHDB SET SETNX INCR INCRBY DECR DECRBY
		HSET HSETNX HMSET HDEL HINCRBY ZADD ZINCRBY ZREM ZREMRANGEBYRANK ZREMRANGEBYSCORE
		XADD XDEL LPUSH RPUSH LPOP RPOP LREM LTRIM SADD SREM`)
	// removals change nothing if they answer 0. Every read of an entity makes one.
	removals = strings.Fields("DEL UNLINK HDEL ZREM")
	// nonWrites write nothing themselves, though miniredis does not list them as reads.
	nonWrites = strings.Fields("AUTH CLIENT COMMAND DBSIZE ECHO EVAL EVALSHA HELLO INFO KEYS PING QUIT SCAN SCRIPT TIME WAIT XREAD")
)

// embedded is miniredis behind a server that answers only once a journal holds
// every write that the answer could show.
type embedded struct {
	front *server.Server
	data  *miniredis.Miniredis
	back  *server.Server // miniredis's own server, which has no listener
	lost  chan error

	// mu makes commands run one at a time, so the journal has them in their order.
	mu        sync.Mutex
	journal   journal
	writes    record       // of the command that is running
	recording *server.Peer // of the write that recordWrites is running
	failure   error        // after which memory is ahead of the file, and nothing is answered
}

// session is a connection to miniredis whose replies are buffered.
type session struct {
	*server.Peer
	replies bytes.Buffer
}

func newSession() *session {
	s := new(session)
	s.Peer = server.NewPeer(bufio.NewWriterSize(&s.replies, 256))
	return s
}

func (s *session) do(on *server.Server, command []string) (reply string) {
	on.Dispatch(s.Peer, command)
	s.Flush()
	defer s.replies.Reset()
	return s.replies.String()
}

// openEmbedded loads the journal at path, and then listens.
func openEmbedded(path, addr string) (_ *embedded, err error) {
	e := &embedded{data: miniredis.NewMiniRedis(), journal: journal{path: path}, lost: make(chan error, 1)}
	defer func() {
		if err != nil {
			e.data.Close()
			_ = e.journal.close()
		}
	}()
	// Dialling is the only way to start miniredis without a listener.
	conn, err := e.data.Dial()
	if err != nil {
		return nil, err
	}
	_ = conn.Close()
	e.back = e.data.Server()

	replaying := newSession()
	err = e.journal.replay(func(r record) error {
		for _, command := range r {
			if reply := replaying.do(e.back, command); strings.HasPrefix(reply, "-") {
				return errors.New(strings.TrimSpace(reply[1:]))
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	// This also drops a torn end, behind which nothing could be appended.
	if err := e.journal.rewrite(e.snapshot); err != nil {
		return nil, err
	}
	e.back.SetPreHook(e.recordWrites)
	e.front, err = server.NewServer(addr)
	if err != nil {
		return nil, err
	}
	e.front.SetPreHook(e.serve)
	return e, nil
}

func (e *embedded) close() error {
	e.data.CtxCancel() // ends the reads that block
	e.front.Close()
	e.data.Close()
	return e.journal.close()
}

// serve answers one command of a client.
func (e *embedded) serve(client *server.Peer, name string, args ...string) bool {
	if client.Ctx == nil {
		client.Ctx = newSession()
	}
	s, command := client.Ctx.(*session), append([]string{name}, args...)
	var reply string
	if name == "XREAD" {
		// It may block, so it runs beside the others, and then waits until the write that woke it is in the journal.
		reply = s.do(e.back, command)
		e.exclusively(func() {})
	} else {
		e.exclusively(func() { reply = s.do(e.back, command) })
	}
	err := e.journal.flush()

	e.mu.Lock()
	e.fail(err)
	failed := e.failure != nil
	e.mu.Unlock()
	// An error would say that the command had no effect, which is not known.
	if !failed {
		client.WriteRaw(reply)
	}
	if failed || s.Closed() {
		client.Close()
	}
	return true
}

// exclusively runs a command, and appends its writes to the journal.
func (e *embedded) exclusively(run func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.failure != nil {
		return
	}
	run()
	if len(e.writes) > 0 {
		e.fail(e.journal.append(e.writes))
		e.writes = nil
	}
	if e.failure == nil && e.journal.needsRewrite() {
		e.fail(e.journal.rewrite(e.snapshot))
	}
}

// fail keeps the first error. The caller holds mu.
func (e *embedded) fail(err error) {
	if err != nil && e.failure == nil {
		e.failure = fmt.Errorf("the embedded store cannot keep its data: %w", err)
		e.lost <- e.failure
	}
}

// recordWrites sees each command that reaches miniredis, those of scripts too. It runs
// the writes itself, to record what they did. It reports whether it has answered.
func (e *embedded) recordWrites(caller *server.Peer, name string, args ...string) bool {
	switch {
	case slices.Contains(journaledWrites, name):
	case slices.Contains(nonWrites, name), e.back.IsReadOnlyCommand(name), !e.back.IsRegisteredCommand(name):
		return false
	default:
		caller.WriteError("ERR the embedded store of \"shardkeel dev\" cannot keep what " + name + " does; use a redis-server")
		return true
	}
	if caller == e.recording {
		return false
	}
	s, command := newSession(), append([]string{name}, args...)
	s.Ctx, s.Resp3, e.recording = caller.Ctx, caller.Resp3, s.Peer
	reply := s.do(e.back, command)
	caller.WriteRaw(reply)
	if strings.HasPrefix(reply, "-") || reply == ":0\r\n" && slices.Contains(removals, name) {
		return true
	}
	if name == "XADD" {
		// The entry must come back under the id that it was given.
		id, at := strings.Fields(reply), slices.IndexFunc(args, func(arg string) bool { return strings.HasSuffix(arg, "*") })
		if len(id) == 2 && at > 0 && !slices.Contains(args[:at], id[1]) {
			command[1+at] = id[1]
		}
	}
	e.writes = append(e.writes, command)
	return true
}

// snapshot yields the commands that make each key anew. No key can go meanwhile, so no read fails.
func (e *embedded) snapshot(yield func(record) bool) {
	for _, key := range e.data.Keys() {
		var r record
		switch e.data.Type(key) {
		case "string":
			value, _ := e.data.Get(key)
			r = record{{"SET", key, value}}
		case "list":
			values, _ := e.data.List(key)
			r = record{append([]string{"RPUSH", key}, values...)}
		case "set":
			members, _ := e.data.Members(key)
			r = record{append([]string{"SADD", key}, members...)}
		case "hash":
			fields, _ := e.data.HKeys(key)
			for _, field := range fields {
				r = append(r, []string{"HSET", key, field, e.data.HGet(key, field)})
			}
		case "zset":
			scores, _ := e.data.SortedSet(key)
			for member, score := range scores {
				r = append(r, []string{"ZADD", key, strconv.FormatFloat(score, 'g', -1, 64), member})
			}
		case "stream":
			entries, _ := e.data.Stream(key)
			for _, entry := range entries {
				r = append(r, append([]string{"XADD", key, entry.ID}, entry.Values...))
			}
		}
		if !yield(r) {
			return
		}
	}
}
