package link

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/shardkeel/shardkeel/internal/certs"
)

// Security is how a process's links are protected.
type Security struct {
	// TLS is nil for plain links.
	TLS *certs.Source
	// Log hears of processes whose TLS settings do not fit this one's.
	Log *slog.Logger
}

const (
	// The first bytes of TLS records. HTTP/2 begins with neither.
	tlsHandshake = 22
	tlsAlert     = 21

	// What a worker says to a caller of the other kind, in its own protocol: a
	// fatal alert, or an empty SETTINGS frame.
	speaksTLS   = "\x15\x03\x03\x00\x02\x02\x46"
	speaksPlain = "\x00\x00\x00\x04\x00\x00\x00\x00\x00"

	// A refused caller has this long, and this many bytes, to read why.
	lingerTime  = time.Second
	lingerBytes = 64 << 10

	// Refused callers redial several times a second.
	refusalLogEvery = 30 * time.Second
)

var (
	errOtherIsPlain = errors.New("it has no TLS on its link, and this process has")
	errOtherIsTLS   = errors.New("it has TLS on its link, and this process has none")
)

const mismatchAdvice = "give every process SHARDKEEL_LINK_TLS_* settings from one CA, or none"

// disagreement tells a live process with other settings from a broken connection.
func disagreement(err error) bool {
	op, isOp := errors.AsType[*net.OpError](err)
	return isOp && op.Op == "remote error" || errors.As(err, new(*tls.CertificateVerificationError)) ||
		errors.Is(err, errOtherIsPlain) || errors.Is(err, errOtherIsTLS)
}

// handshaker is the transport credentials of one dial, or of a server. gRPC's
// own would turn the cause of a failure into text, and hide it from the server.
type handshaker struct {
	credentials.TransportCredentials // for what describes it
	Security

	mismatch atomic.Pointer[error] // of a dial
	loggedAt atomic.Int64          // of a server, in Unix nanoseconds
}

func newHandshaker(s Security) *handshaker {
	return &handshaker{TransportCredentials: insecure.NewCredentials(), Security: s}
}

func (h *handshaker) Clone() credentials.TransportCredentials { return h }

func (h *handshaker) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	if h.TLS != nil {
		config := h.TLS.Client()
		config.MinVersion = tls.VersionTLS13
		secured := tls.Client(conn, config)
		if err := secured.HandshakeContext(ctx); err != nil {
			if errors.As(err, new(tls.RecordHeaderError)) {
				err = errOtherIsPlain
			}
			h.note(err)
			return nil, nil, err
		}
		conn = secured
	}
	return h.TransportCredentials.ClientHandshake(ctx, authority, &dialled{Conn: conn, by: h})
}

func (h *handshaker) note(err error) {
	if disagreement(err) {
		h.mismatch.Store(&err)
	}
}

// dialled watches the first read, which is where TLS 1.3 tells a client that
// its certificate was refused, and where a plain client meets an alert.
type dialled struct {
	net.Conn
	by    *handshaker
	heard bool
}

func (d *dialled) Read(b []byte) (int, error) {
	n, err := d.Conn.Read(b)
	if !d.heard {
		if d.heard = true; n > 0 && b[0] == tlsAlert {
			n, err = 0, errOtherIsTLS
		}
		d.by.note(err)
	}
	return n, err
}

// ServerHandshake runs under the server's connection timeout.
func (h *handshaker) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	first := make([]byte, 1)
	if _, err := io.ReadFull(raw, first); err != nil {
		return nil, nil, err
	}
	var conn net.Conn = accepted{raw, io.MultiReader(bytes.NewReader(first), raw)}
	switch wantsTLS := first[0] == tlsHandshake; {
	case wantsTLS && h.TLS == nil:
		return nil, nil, h.refuse(raw, speaksPlain, errOtherIsTLS)
	case !wantsTLS && h.TLS != nil:
		return nil, nil, h.refuse(raw, speaksTLS, errOtherIsPlain)
	case wantsTLS:
		secured := tls.Server(conn, h.TLS.MutualServer())
		if err := secured.Handshake(); err != nil {
			return nil, nil, h.refuse(raw, "", err)
		}
		conn = secured
	}
	return h.TransportCredentials.ServerHandshake(conn)
}

// refuse lets the caller close first. Closing on unread bytes would reset the
// connection, and the caller would take this worker for dead.
func (h *handshaker) refuse(raw net.Conn, answer string, cause error) error {
	now, last := time.Now(), h.loggedAt.Load()
	if disagreement(cause) && now.Sub(time.Unix(0, last)) >= refusalLogEvery && h.loggedAt.CompareAndSwap(last, now.UnixNano()) {
		h.Log.Warn("refused a caller whose link TLS does not match", "from", raw.RemoteAddr().String(), "error", cause, "fix", mismatchAdvice)
	}
	// The connection is given up whatever comes of these.
	_ = raw.SetDeadline(now.Add(lingerTime))
	_, _ = io.WriteString(raw, answer)
	_, _ = io.CopyN(io.Discard, raw, lingerBytes)
	return cause
}

// accepted is a connection with its first byte put back.
type accepted struct {
	net.Conn
	whole io.Reader
}

func (a accepted) Read(b []byte) (int, error) { return a.whole.Read(b) }
