// Package pgtest runs a PostgreSQL server on loopback, for a test or a benchmark.
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

// nobody runs the server in place of root, whom it refuses.
const nobody = 65534

// ErrMissing says that the machine has no server.
var ErrMissing = errors.New("PostgreSQL is not installed; on Debian, run: apt-get install postgresql")

// Server trusts every connection. Its superuser is "admin".
type Server struct {
	*proc.Process
	Addr     string
	bin, dir string
	settings []string
}

// New starts a server with some settings, such as "fsync=off". Close must follow.
func New(ctx context.Context, settings ...string) (_ *Server, err error) {
	bin, err := exec.CommandContext(ctx, "pg_config", "--bindir").Output()
	s := &Server{bin: strings.TrimSpace(string(bin)), settings: settings}
	if _, absent := os.Stat(s.Program("initdb")); err != nil || absent != nil {
		return nil, ErrMissing
	}
	if s.dir, err = os.MkdirTemp("", "shardkeel-postgres-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	if os.Geteuid() == 0 {
		if err := os.Chown(s.dir, nobody, nobody); err != nil {
			return nil, err
		}
	}
	words := s.command("initdb", "--auth", "trust", "--username", "admin", "--no-sync", "--no-locale", "--encoding", "UTF8")
	initdb := exec.CommandContext(ctx, words[0], words[1:]...)
	initdb.Dir = s.dir
	if out, err := initdb.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("run initdb: %w\n%s", err, out)
	}
	// No other test takes ports on this address, so the port is still free after a crash.
	listener, err := net.Listen("tcp", "127.0.0.54:0")
	if err != nil {
		listener, err = net.Listen("tcp", "127.0.0.1:0") // the only loopback address of some systems
	}
	if err != nil {
		return nil, err
	}
	s.Addr = listener.Addr().String()
	return s, errors.Join(listener.Close(), s.Start(ctx))
}

// Real is New for a test, which it ends with redistest.Missing if the machine has no server.
func Real(t testing.TB, settings ...string) *Server {
	t.Helper()
	s, err := New(t.Context(), append([]string{"fsync=off", "shared_buffers=16MB"}, settings...)...)
	if errors.Is(err, ErrMissing) {
		redistest.Missing(t, err.Error())
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Program is the path of one of PostgreSQL's, such as pg_dump.
func (s *Server) Program(name string) string { return filepath.Join(s.bin, name) }

// URL is that of a database, for a role.
func (s *Server) URL(role, database string) string {
	return "postgres://" + role + "@" + s.Addr + "/" + database + "?sslmode=disable"
}

func (s *Server) command(name string, args ...string) []string {
	words := append([]string{s.Program(name), "-D", s.dir}, args...)
	if os.Geteuid() == 0 {
		return append([]string{"setpriv", "--reuid", fmt.Sprint(nobody), "--regid", fmt.Sprint(nobody), "--clear-groups"}, words...)
	}
	return words
}

// Start follows a Crash. It returns once the server takes connections.
func (s *Server) Start(ctx context.Context) (err error) {
	host, port, _ := net.SplitHostPort(s.Addr)
	words := s.command("postgres", "-h", host, "-p", port, "-k", "")
	for _, setting := range s.settings {
		words = append(words, "-c", setting)
	}
	if s.Process, err = proc.Start(proc.Spec{Name: "postgres", Path: words[0], Args: words[1:], Dir: s.dir}); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return proc.Until(ctx, func() error {
		if s.Exited() {
			cancel()
			return fmt.Errorf("postgres has ended:\n%s", s.Tail(20))
		}
		conn, err := pgx.Connect(ctx, s.URL("admin", "postgres"))
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	})
}

// Crash ends the server at once, with no checkpoint, so that it next has to recover. Unlike a kill, that leaves no shared memory.
func (s *Server) Crash() {
	if s.Process != nil && s.Signal(syscall.SIGQUIT) == nil {
		<-s.Done()
	}
}

// Close ends the server, and removes its data.
func (s *Server) Close() {
	s.Crash()
	_ = os.RemoveAll(s.dir) // it is temporary
}

// Query runs a statement on a connection of its own. It returns each row as its values' texts, with a bar between each.
func Query(ctx context.Context, url, sql string, args ...any) (lines []string, _ error) {
	conn, err := pgx.Connect(ctx, url+"&client_encoding=UTF8")
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close(ctx) }()
	rows, _ := conn.Query(ctx, sql, append([]any{pgx.QueryExecModeSimpleProtocol}, args...)...) // its error is that of the rows
	for rows.Next() {
		var values []string
		for _, value := range rows.RawValues() {
			values = append(values, string(value))
		}
		lines = append(lines, strings.Join(values, "|"))
	}
	return lines, rows.Err()
}
