package postgres

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// These are the limits of PostgreSQL's numeric.
	maxWholeDigits, maxFractionDigits = 131072, 16383
	// maxDepth leaves room on PostgreSQL's stack for the functions that read a value.
	maxDepth = 2000
	// nul stands for U+0000, which no text of PostgreSQL's can have.
	nul = "\u2400"
)

var errTooDeep = errors.New("nested too deeply")

// A rewriter is kept for its buffers.
type rewriter struct {
	in      bytes.Reader
	out     bytes.Buffer
	decoder jsontext.Decoder
	encoder jsontext.Encoder
}

var (
	rewriters = sync.Pool{New: func() any { return new(rewriter) }}
	// With these, half a surrogate pair and a byte that is not UTF-8 become U+FFFD.
	lenient = []jsontext.Options{jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)}
)

// jsonb returns a JSON value in a form that the type jsonb takes. Numbers keep their digits.
// What cannot be a value there, whether one number or the whole, becomes a string of its text.
func jsonb(value []byte) string {
	r := rewriters.Get().(*rewriter)
	defer rewriters.Put(r)
	if r.rewrite(value) != nil {
		quoted, _ := jsontext.AppendQuote(nil, strings.ReplaceAll(string(value), "\x00", nul)) // its error says that it has replaced bytes
		return string(quoted)
	}
	return r.out.String()
}

func (r *rewriter) rewrite(value []byte) error {
	r.in.Reset(value)
	r.out.Reset()
	r.decoder.Reset(&r.in, lenient...)
	r.encoder.Reset(&r.out, lenient...)
	for {
		token, err := r.decoder.ReadToken()
		if err != nil {
			return err
		}
		if kind := token.Kind(); kind == '"' {
			token = jsontext.String(strings.ReplaceAll(token.String(), "\x00", nul))
		} else if kind == '0' && !fitsNumeric(token.String()) {
			token = jsontext.String(token.String())
		}
		switch err := r.encoder.WriteToken(token); {
		case err != nil:
			return err
		case r.decoder.StackDepth() > maxDepth:
			return errTooDeep
		case r.decoder.StackDepth() > 0:
		default:
			if _, err := r.decoder.ReadToken(); !errors.Is(err, io.EOF) {
				return errors.New("more follows the value")
			}
			return nil
		}
	}
}

func fitsNumeric(number string) bool {
	digits, exponent := strings.TrimPrefix(number, "-"), int64(0)
	if at := strings.IndexAny(digits, "eE"); at >= 0 {
		exponent, _ = strconv.ParseInt(digits[at+1:], 10, 32) // beyond that range it gives the nearest, which is too much as well
		digits = digits[:at]
	}
	whole, fraction, _ := strings.Cut(digits, ".")
	return int64(len(whole))+exponent <= maxWholeDigits && int64(len(fraction))-exponent <= maxFractionDigits
}
