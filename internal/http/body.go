package httpapi

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/codec"
)

// A declared length is believed only this far. Beyond it memory grows with
// what arrives, so a header alone cannot reserve a megabyte.
const trustedLength = 16 << 10

// readJSON returns the request's body in memory of its own, or nil if it is blank.
func (x *exchange) readJSON() ([]byte, *call.Error) {
	if !isIdentity(x.r.Header["Content-Encoding"]) {
		x.w.Header().Set("Accept-Encoding", "identity")
		return nil, call.Errorf(call.CodeUnsupportedEncoding, "the body has a Content-Encoding; send it uncompressed, without that header")
	}
	body, err := x.readBody()
	if err != nil {
		// The rest of the body is still on the connection, and is not worth reading.
		x.w.Header().Set("Connection", "close")
		return nil, err
	}
	return x.decodeBody(body)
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

func (x *exchange) readBody() (body []byte, refusal *call.Error) {
	var err error
	switch declared, limit := x.r.ContentLength, x.opts.MaxBodyBytes; {
	case declared > limit:
		return nil, call.Errorf(call.CodeTooLarge, "the body has %d bytes; send at most %d", declared, limit)
	case declared >= 0:
		body, err = readDeclared(x.r.Body, int(declared))
	default:
		body, err = io.ReadAll(http.MaxBytesReader(x.w, x.r.Body, limit))
	}
	if err != nil {
		return nil, bodyError(err, len(body))
	}
	return body, nil
}

// readDeclared reads length bytes, with one allocation for up to trustedLength.
func readDeclared(r io.Reader, length int) (body []byte, err error) {
	for size := min(length, trustedLength); len(body) < length && err == nil; size = min(4*size, length) {
		body = append(make([]byte, 0, size), body...)
		var n int
		n, err = io.ReadFull(r, body[len(body):size])
		body = body[:len(body)+n]
	}
	return body, err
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
func (x *exchange) decodeBody(body []byte) ([]byte, *call.Error) {
	text, err := codec.Text(body)
	switch {
	case err != nil:
		return nil, call.Errorf(call.CodeInvalidInput, "the body %v", err)
	case int64(len(text)) > x.opts.MaxBodyBytes: // UTF-16 can grow by half
		return nil, call.Errorf(call.CodeTooLarge, "the body has %d bytes in UTF-8; send at most %d", len(text), x.opts.MaxBodyBytes)
	case len(bytes.TrimLeft(text, " \t\r\n")) == 0:
		return nil, nil
	}
	if at := tooDeepAt(text, x.opts.MaxBodyDepth); at >= 0 {
		return nil, call.Errorf(call.CodeInvalidInput, "the body is too deep at byte %d; nest at most %d levels", at, x.opts.MaxBodyDepth)
	}
	if err := codec.CheckJSON(text); err != nil {
		return nil, call.Errorf(call.CodeInvalidInput, "%v", err)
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
