package webhook

import (
	"bytes"
	"errors"
	"net/http"
	"strings"
)

const endOfLine = "\r\n"

// Request is what a provider has sent. Neither its body nor its headers need be UTF-8.
type Request struct {
	// RawQuery is the query string, without the question mark. It holds no line break.
	RawQuery string
	Header   http.Header
	Body     []byte
}

// Encode returns the input for a routee: a line with the query string, and
// then the headers and the body as in HTTP/1.1.
func (r *Request) Encode() []byte {
	const usualHeaderBytes = 1 << 10
	b := bytes.NewBuffer(make([]byte, 0, len(r.RawQuery)+usualHeaderBytes+len(r.Body)))
	b.WriteString(r.RawQuery + endOfLine)
	_ = r.Header.Write(b) // a buffer never fails
	b.WriteString(endOfLine)
	b.Write(r.Body)
	return b.Bytes()
}

// DecodeRequest undoes Encode. The body shares the input's memory.
func DecodeRequest(input []byte) (*Request, error) {
	head, body, found := bytes.Cut(input, []byte(endOfLine+endOfLine))
	if !found {
		return nil, errors.New("decode a webhook's request: its headers have no end")
	}
	lines := strings.Split(string(head), endOfLine)
	r := &Request{RawQuery: lines[0], Header: make(http.Header, len(lines)), Body: body}
	for _, line := range lines[1:] {
		name, value, _ := strings.Cut(line, ": ")
		r.Header.Add(name, value)
	}
	return r, nil
}
