package socket

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/coder/websocket"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Protocol is the subprotocol that a client must offer.
const Protocol = "shardkeel.v1"

// bufferBytes is what an idle socket keeps for each direction. A larger frame costs one more system call.
const bufferBytes = 1 << 10

// Accept upgrades a request, whose origin the caller has judged. With an error, nothing has been written.
func Accept(w http.ResponseWriter, r *http.Request, o *Options) (*Conn, *call.Error) {
	offered := strings.FieldsFunc(strings.Join(r.Header["Sec-Websocket-Protocol"], ","), func(r rune) bool { return r == ',' || r == ' ' })
	if r.ProtoMajor != 1 || r.Header["Upgrade"] == nil || !slices.Contains(offered, Protocol) {
		return nil, invalid("this route is a WebSocket: upgrade to it over HTTP/1.1 with the subprotocol %s, and have any proxy pass the Upgrade header", Protocol)
	}
	c := &Conn{opts: o}
	upgrade := &upgrade{ResponseWriter: w}
	var err error
	c.ws, err = websocket.Accept(upgrade, r, &websocket.AcceptOptions{
		Subprotocols: []string{Protocol}, InsecureSkipVerify: true, OnPongReceived: func(context.Context, []byte) { c.silence.Store(0) },
	})
	if err != nil {
		w.Header().Del("Upgrade")
		w.Header().Del("Connection")
		return nil, invalid("%.300s", err)
	}
	c.raw = upgrade.raw
	c.start()
	return c, nil
}

// An upgrade keeps the connection, and drops the library's own refusal, which is not a problem in our form.
type upgrade struct {
	http.ResponseWriter
	raw net.Conn
}

func (u *upgrade) WriteHeader(status int) {
	if status == http.StatusSwitchingProtocols {
		u.ResponseWriter.WriteHeader(status)
	}
}

func (*upgrade) Write(p []byte) (int, error) { return len(p), nil }

func (u *upgrade) Hijack() (_ net.Conn, buffered *bufio.ReadWriter, err error) {
	u.raw, buffered, err = http.NewResponseController(u.ResponseWriter).Hijack()
	if err == nil && buffered.Reader.Buffered() == 0 {
		buffered = bufio.NewReadWriter(bufio.NewReaderSize(u.raw, bufferBytes), bufio.NewWriterSize(u.raw, bufferBytes))
	}
	return u.raw, buffered, err
}
