package httpapi

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"os"
	"slices"
	"strings"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/codec"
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
		return nil, x.refuseEncoding("the body has a Content-Encoding; send it uncompressed, without that header")
	}
	body, err := x.readBody()
	if err != nil {
		// The rest of the body is still on the connection, and is not worth reading.
		x.w.Header().Set("Connection", "close")
		return nil, err
	}
	if isCompressed(body) {
		return nil, x.refuseEncoding("the body is compressed; send it uncompressed")
	}
	return x.decodeBody(body)
}

func (x *exchange) refuseEncoding(detail string) *call.Error {
	x.w.Header().Set("Accept-Encoding", "identity")
	return call.Errorf(call.CodeUnsupportedEncoding, "%s", detail)
}

// compressedStarts begin gzip, zlib at its usual levels, zstd, zip, bzip2 and xz, and no JSON.
var compressedStarts = []string{"\x1f\x8b", "\x78\x01", "\x78\x9c", "\x78\xda", "\x28\xb5\x2f\xfd", "PK\x03\x04", "BZh", "\xfd7zXZ"}

// isCompressed finds a compressed file that was sent with no Content-Encoding.
func isCompressed(body []byte) bool {
	return slices.ContainsFunc(compressedStarts, func(start string) bool { return bytes.HasPrefix(body, []byte(start)) })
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

// decodeBody returns the one JSON value of a body in UTF-8, or nil if it is
// blank. The workers check input too, but a remote handler's parser may not,
// and only here is it known at which of the sender's bytes a fault lies.
func (x *exchange) decodeBody(body []byte) ([]byte, *call.Error) {
	text, err := codec.ReadText(body, charsetOf(x.r.Header.Get("Content-Type")), int(x.opts.MaxBodyBytes))
	switch {
	case errors.Is(err, codec.ErrTextTooLarge):
		return nil, call.Errorf(call.CodeTooLarge, "the body %v; send less", err)
	case err != nil:
		return nil, call.Errorf(call.CodeInvalidInput, "the body %v", err)
	case len(bytes.TrimLeft(text.UTF8, " \t\r\n")) == 0:
		return nil, nil
	}
	if at := tooDeepAt(text.UTF8, x.opts.MaxBodyDepth); at >= 0 {
		return nil, call.Errorf(call.CodeInvalidInput,
			"the body is too deep at byte %d; nest at most %d levels", text.SourceOffset(at), x.opts.MaxBodyDepth)
	}
	if err := text.CheckJSON(); err != nil {
		return nil, call.Errorf(call.CodeInvalidInput, "%v", err)
	}
	return text.UTF8, nil
}

func charsetOf(contentType string) string {
	if !strings.Contains(contentType, ";") {
		return "" // Most requests are spared the parser's map.
	}
	_, parameters, _ := mime.ParseMediaType(contentType) // A malformed type declares nothing.
	return parameters["charset"]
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
