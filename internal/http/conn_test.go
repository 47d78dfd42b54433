package httpapi

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

type onePipe struct {
	net.Listener
	conn net.Conn
}

func (l onePipe) Accept() (net.Conn, error) { return l.conn, nil }

// inBubble runs a test on a lazy connection and its other end, with a clock that only waiting moves.
func inBubble(t *testing.T, name string, test func(t *testing.T, c, peer net.Conn)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			c, _ := Listener(onePipe{conn: near}).Accept()
			test(t, c, far)
			_, _ = c.Close(), far.Close()
			time.Sleep(hangUpDelay)
		})
	})
}

func endsAfter(t *testing.T, want time.Duration, wantErr error, op func([]byte) (int, error), size int) {
	t.Helper()
	began := time.Now()
	if _, err := op(make([]byte, size)); !errors.Is(err, wantErr) || time.Since(began) != want {
		t.Errorf("got %v after %v, want %v after %v", err, time.Since(began), wantErr, want)
	}
}

func TestOnlyTheLastDeadlineCounts(t *testing.T) {
	in := func(d time.Duration) time.Time { return time.Now().Add(d) }
	for name, earlier := range map[string]time.Duration{"put off": time.Second, "brought forward": time.Hour, "passed": -time.Second} {
		inBubble(t, name, func(t *testing.T, c, _ net.Conn) {
			for _, op := range []func([]byte) (int, error){c.Read, c.Write} {
				for _, size := range []int{1, 2} {
					_, _ = c.SetDeadline(in(earlier)), c.SetDeadline(in(time.Minute))
					endsAfter(t, time.Minute, os.ErrDeadlineExceeded, op, size)
					endsAfter(t, 0, os.ErrDeadlineExceeded, op, size)
				}
			}
		})
	}
	inBubble(t, "lifted", func(t *testing.T, c, peer net.Conn) {
		_, _ = c.SetDeadline(in(time.Second)), c.SetDeadline(time.Time{})
		time.AfterFunc(time.Hour, func() { _ = peer.Close() })
		endsAfter(t, time.Hour, io.EOF, c.Read, 2)
	})
	for name, after := range map[string]time.Duration{"set during a pause": hangUpDelay / 2, "set after a pause": 2 * hangUpDelay} {
		inBubble(t, name, func(t *testing.T, c, _ net.Conn) {
			time.AfterFunc(after, func() { _ = c.SetReadDeadline(in(-time.Hour)) })
			endsAfter(t, after, os.ErrDeadlineExceeded, c.Read, 1)
			endsAfter(t, 0, os.ErrDeadlineExceeded, c.Read, 2)
		})
	}
	inBubble(t, "a write goes on where it was", func(t *testing.T, c, peer net.Conn) {
		_, _ = c.SetDeadline(in(time.Second)), c.SetDeadline(in(time.Hour))
		go func() {
			if n, err := c.Write([]byte("abcd")); n != 4 || err != nil {
				t.Errorf("wrote %d bytes: %v", n, err)
			}
		}()
		got := make([]byte, 4)
		_, _ = peer.Read(got[:1])
		time.Sleep(time.Minute)
		if _, _ = io.ReadFull(peer, got[1:]); !bytes.Equal(got, []byte("abcd")) {
			t.Errorf("read %q", got)
		}
	})
}

func TestAHangUpEndsItsRequest(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ended := make(chan struct{})
	server := NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		<-r.Context().Done()
		close(ended)
	}), Options{})
	go func() { _ = server.Serve(Listener(l)) }()
	defer server.Close()

	c, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	_, _ = io.WriteString(c, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
	_ = c.Close()
	select {
	case <-ended:
	case <-time.After(20 * time.Second):
		t.Fatal("the handler's context has not ended")
	}
}
