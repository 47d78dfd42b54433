package httpapi

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/shardkeel/shardkeel/internal/http/budget"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/codec"
)

var errBodyCut = call.Errorf(call.CodeBusy,
	"this gateway has its limit of bodies that are still arriving, and this one was among the slowest; wait and send it again")

// readJSON returns the request's body in memory of its own, or nil if it is blank.
func (x *exchange) readJSON() ([]byte, *call.Error) {
	if !isIdentity(x.r.Header["Content-Encoding"]) {
		x.w.Header().Set("Accept-Encoding", "identity")
		return nil, call.Errorf(call.CodeUnsupportedEncoding, "the body has a Content-Encoding; send it uncompressed, without that header")
	}
	body, err := x.readBody(x.opts.MaxBodyBytes, x.opts.Memory.bodies)
	if err != nil {
		return nil, err
	}
	return x.opts.decodeBody(body)
}

// readBody returns up to limit bytes as they were sent. They count against pool while they arrive.
func (x *exchange) readBody(limit int64, pool *budget.Pool) ([]byte, *call.Error) {
	u := upload{x: x, limit: limit, pool: pool}
	defer u.release()
	body, err := u.read()
	if !u.release() {
		err = errBodyCut
	}
	if err != nil {
		// The rest of the body is still on the connection, and is not worth reading.
		x.closeAfterAnswer()
		return nil, err
	}
	return body, nil
}

func isIdentity(lines []string) bool {
	for _, line := range lines {
		for coding := range strings.SplitSeq(line, ",") {
			coding = strings.TrimSpace(coding)
			if coding != "" && !strings.EqualFold(coding, "identity") {
				return false
			}
		}
	}
	return true
}

func (x *exchange) hasBody() bool {
	if x.r.ContentLength >= 0 {
		return x.r.ContentLength > 0
	}
	// Some clients and proxies send even no body in chunks.
	n, _ := io.ReadFull(x.r.Body, make([]byte, 1))
	return n > 0
}

// An upload is a body that is arriving. Its memory grows with what has come, so headers alone reserve none.
type upload struct {
	x     *exchange
	limit int64
	pool  *budget.Pool
	hold  *budget.Hold // nil while it is small
}

// release reports whether the upload kept its place to the end.
func (u *upload) release() bool { return u.hold == nil || u.hold.Release() }

func (u *upload) read() ([]byte, *call.Error) {
	x := u.x
	declared, limit := x.r.ContentLength, u.limit
	if declared > limit {
		return nil, call.Errorf(call.CodeTooLarge, "the body has %d bytes; send at most %d", declared, limit)
	}
	from, most, size := x.r.Body, int(declared), min(int(declared), budget.Free)
	if declared < 0 {
		// The one byte more is what shows a body to be too large.
		from, most, size = http.MaxBytesReader(x.w, from, limit), int(limit)+1, min(int(limit)+1, bytes.MinRead)
	}
	body := make([]byte, 0, size)
	for len(body) < most {
		if len(body) == cap(body) {
			body = u.grow(body, min(2*len(body), most))
		}
		n, err := from.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		switch {
		case u.hold != nil && !u.hold.Moved(n):
			return nil, errBodyCut
		case errors.Is(err, io.EOF) && declared < 0:
			return body, nil
		case err != nil && len(body) < most:
			return nil, bodyError(err, len(body))
		}
	}
	return body, nil
}

func (u *upload) grow(body []byte, size int) []byte {
	if size > budget.Free {
		if u.hold == nil {
			u.hold = &budget.Hold{Pool: u.pool}
		}
		u.hold.Transfer(size, u.x.cutBody)
	}
	return append(make([]byte, 0, size), body...)
}

// bodyError leaves out the text of err, which can hold the gateway's address.
func bodyError(err error, read int) *call.Error {
	if over, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return call.Errorf(call.CodeTooLarge, "the body has more than %d bytes; send at most that", over.Limit)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return call.Errorf(call.CodeInvalidRequest,
			"only %d bytes of the body arrived in time; send a whole request within %s", read, readTimeout)
	}
	return call.Errorf(call.CodeInvalidRequest,
		"the body broke off after %d bytes; check Content-Length or the chunks, and send it again", read)
}

// decodeBody returns the one JSON value of a body in UTF-8, or nil if it is
// blank. The workers check input too, but a remote handler's parser may not.
// Text that is not valid JSON comes with its error.
func (o *Options) decodeBody(body []byte) ([]byte, *call.Error) {
	text, err := codec.Text(body)
	switch {
	case err != nil:
		return nil, call.Errorf(call.CodeInvalidInput, "the body %v", err)
	case int64(len(text)) > o.MaxBodyBytes: // UTF-16 can grow by half
		return nil, call.Errorf(call.CodeTooLarge, "the body has %d bytes in UTF-8; send at most %d", len(text), o.MaxBodyBytes)
	case len(bytes.TrimLeft(text, " \t\r\n")) == 0:
		return nil, nil
	}
	return o.checkJSON("the body", text)
}

// checkJSON returns text that is JSON within the limits. What is not valid comes with its error.
func (o *Options) checkJSON(what string, text []byte) ([]byte, *call.Error) {
	if int64(len(text)) > o.MaxBodyBytes {
		return nil, call.Errorf(call.CodeTooLarge, "%s has %d bytes; send at most %d", what, len(text), o.MaxBodyBytes)
	} else if at := tooDeepAt(text, o.MaxBodyDepth); at >= 0 {
		return nil, call.Errorf(call.CodeInvalidInput, "%s is too deep at byte %d; nest at most %d levels", what, at, o.MaxBodyDepth)
	}
	if err := codec.CheckJSON(text); err != nil {
		return text, call.Errorf(call.CodeInvalidInput, "%v", err)
	}
	return text, nil
}

// tooDeepAt returns the index of the first bracket beyond maxDepth, or -1.
func tooDeepAt(body []byte, maxDepth int) int {
	if len(body) <= maxDepth {
		return -1
	}
	depth, inString := 0, false
	for i := 0; i < len(body); i++ {
		switch c := body[i]; {
		case c == '"':
			inString = !inString
		case inString:
			if c == '\\' {
				i++
			}
		case c == '{' || c == '[':
			depth++
			if depth > maxDepth {
				return i
			}
		case c == '}' || c == ']':
			depth--
		}
	}
	return -1
}
