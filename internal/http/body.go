package httpapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/shardkeel/shardkeel/internal/call"
)

const (
	// A declared length is believed only this far. Beyond it memory grows with
	// what arrives, so a header alone cannot reserve a megabyte.
	trustedLength = 16 << 10
	// The first buffer for a body of unknown length.
	chunkedLength = 512
)

// readJSON returns the request's body in memory of its own, or nil if it is blank.
func (x *exchange) readJSON() ([]byte, *call.Error) {
	if !isIdentity(x.r.Header["Content-Encoding"]) {
		x.w.Header().Set("Accept-Encoding", "identity")
		return nil, call.Errorf(call.CodeUnsupportedEncoding,
			"the body has a Content-Encoding; send it uncompressed, without that header")
	}
	body, err := x.readBody()
	if err != nil {
		// The rest of the body is still on the connection, and is not worth reading.
		x.w.Header().Set("Connection", "close")
		return nil, err
	}
	body = bytes.TrimPrefix(body, []byte("\ufeff")) // as some editors save it; RFC 8259 lets a reader skip it
	if len(bytes.TrimLeft(body, " \t\r\n")) == 0 {
		return nil, nil
	}
	return body, checkJSON(body, x.opts.MaxBodyDepth)
}

func isIdentity(lines []string) bool {
	for _, line := range lines {
		for coding := range strings.SplitSeq(line, ",") {
			if coding = strings.TrimSpace(coding); coding != "" && !strings.EqualFold(coding, "identity") {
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

func (x *exchange) readBody() ([]byte, *call.Error) {
	declared, limit := x.r.ContentLength, x.opts.MaxBodyBytes
	if declared > limit {
		return nil, call.Errorf(call.CodeTooLarge, "the body has %d bytes; send at most %d", declared, limit)
	}
	// One byte past the limit is enough to know that a chunked body is over it.
	most, first := limit+1, int64(chunkedLength)
	if declared >= 0 {
		most, first = declared, trustedLength
	}

	body := make([]byte, 0, min(first, most))
	for int64(len(body)) < most {
		if len(body) == cap(body) {
			body = append(make([]byte, 0, min(4*int64(len(body)), most)), body...)
		}
		n, err := x.r.Body.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, brokenBody(err, len(body))
		}
	}
	if int64(len(body)) > limit {
		return nil, call.Errorf(call.CodeTooLarge, "the body has more than %d bytes; send at most that", limit)
	}
	return body, nil
}

// brokenBody leaves out the text of err, which can hold the gateway's address.
func brokenBody(err error, read int) *call.Error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return call.Errorf(call.CodeInvalidRequest,
			"only %d bytes of the body arrived in time; send a whole request within %s", read, readTimeout)
	}
	return call.Errorf(call.CodeInvalidRequest,
		"the body broke off after %d bytes; check Content-Length or the chunks, and send it again", read)
}

// checkJSON refuses all but one JSON value in UTF-8 that nests at most
// maxDepth deep. Its errors count bytes from zero.
func checkJSON(body []byte, maxDepth int) *call.Error {
	// encoding/json would replace such bytes without a word.
	if !utf8.Valid(body) {
		return call.Errorf(call.CodeInvalidInput,
			"the body is not valid UTF-8 at byte %d; encode it as UTF-8", firstInvalidRune(body))
	}
	if at := tooDeepAt(body, maxDepth); at >= 0 {
		return call.Errorf(call.CodeInvalidInput,
			"the body is too deep at byte %d; nest at most %d levels", at, maxDepth)
	}
	if json.Valid(body) {
		return nil
	}
	// Only a refusal pays for this second pass, which finds the place.
	var syntax *json.SyntaxError
	if !errors.As(json.Unmarshal(body, new(json.RawMessage)), &syntax) {
		return call.Errorf(call.CodeInvalidInput, "the body is not valid JSON; send one JSON value")
	}
	return call.Errorf(call.CodeInvalidInput,
		"the body is not valid JSON at byte %d: %v; send one JSON value", max(syntax.Offset-1, 0), syntax)
}

func firstInvalidRune(b []byte) int {
	for at := 0; at < len(b); {
		r, size := utf8.DecodeRune(b[at:])
		if r == utf8.RuneError && size == 1 {
			return at
		}
		at += size
	}
	return -1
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
			if depth++; depth > maxDepth {
				return i
			}
		case c == '}' || c == ']':
			depth--
		}
	}
	return -1
}
