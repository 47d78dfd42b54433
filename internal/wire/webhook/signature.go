package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// CodeInvalidSignature is the code of the rejection by a failed check.
const CodeInvalidSignature = "invalid_signature"

// The parts of Standard Webhooks.
const (
	idHeader        = "Webhook-Id"
	timestampHeader = "Webhook-Timestamp"
	signatureHeader = "Webhook-Signature"
	secretPrefix    = "whsec_"
	versionPrefix   = "v1,"
	tolerance       = 5 * time.Minute
)

// unverified quotes nothing of the request, and tells nothing of a secret.
func unverified(format string, args ...any) *call.Error {
	return &call.Error{Status: http.StatusUnauthorized, Code: CodeInvalidSignature, Detail: fmt.Sprintf(format, args...), Rejected: true}
}

// VerifyStandard checks a request by Standard Webhooks, and returns its id. A request
// that fails gets a *call.Error. Any other error is the fault of the secrets.
func (r *Request) VerifyStandard(now time.Time, secrets []string) (id string, _ error) {
	for _, name := range []string{idHeader, timestampHeader, signatureHeader} {
		if r.Header.Get(name) == "" {
			return "", unverified("the header %s is missing; sign the request as Standard Webhooks says", name)
		}
	}
	id, timestamp := r.Header.Get(idHeader), r.Header.Get(timestampHeader)
	seconds, err := strconv.ParseInt(timestamp, 10, 64)
	if err != nil {
		return "", unverified("%s is not a whole number; send the seconds since 1970", timestampHeader)
	}
	if seconds < now.Add(-tolerance).Unix() || seconds > now.Add(tolerance).Unix() {
		return "", unverified("%s is more than %v from the time here; sign each attempt anew, and check the clocks", timestampHeader, tolerance)
	}
	var signatures [][]byte
	for _, field := range strings.Fields(strings.Join(r.Header.Values(signatureHeader), " ")) {
		if encoded, known := strings.CutPrefix(field, versionPrefix); known {
			// A proxy may join the header's lines with commas.
			signatures = append(signatures, fromBase64(strings.TrimSuffix(encoded, ",")))
		}
	}
	signed := claim{header: signatureHeader, signatures: signatures, preamble: id + "." + timestamp + ".", body: r.Body}
	if err := signed.verify(secrets, standardKey); err != nil {
		return "", err
	}
	return id, nil
}

// SignStandard returns the headers with which VerifyStandard takes a body.
func SignStandard(now time.Time, secret, id string, body []byte) (http.Header, error) {
	key := standardKey(secret)
	if len(key) == 0 {
		return nil, errors.New("the secret is not " + secretPrefix + " and then base64")
	}
	timestamp := strconv.FormatInt(now.Unix(), 10)
	signature := base64.StdEncoding.EncodeToString(sign(key, id+"."+timestamp+".", body))
	return http.Header{idHeader: {id}, timestampHeader: {timestamp}, signatureHeader: {versionPrefix + signature}}, nil
}

// VerifyHMAC checks that a header has the HMAC-SHA256 of the body. Its errors are as VerifyStandard's.
func (r *Request) VerifyHMAC(header string, secrets []string) error {
	fields := strings.FieldsFunc(strings.Join(r.Header.Values(header), ","), func(c rune) bool { return c == ',' || c == ' ' })
	if len(fields) == 0 {
		return unverified("the header %s is missing; send the body's HMAC-SHA256 in it", header)
	}
	signed := claim{header: header, body: r.Body}
	for _, field := range fields {
		signed.signatures = append(signed.signatures, plainSignature(field))
	}
	return signed.verify(secrets, func(secret string) []byte { return []byte(secret) })
}

// A claim says that one of its signatures is of the preamble and the body.
type claim struct {
	header     string
	signatures [][]byte
	preamble   string
	body       []byte
}

// verify skips a blank secret, which is what an unset variable gives outside a rotation.
// Anyone can sign with an empty key, so none is ever tried.
func (c claim) verify(secrets []string, keyOf func(secret string) []byte) error {
	var malformed error
	tried := false
	for i, secret := range secrets {
		if strings.TrimSpace(secret) == "" {
			continue
		}
		key := keyOf(secret)
		if len(key) == 0 {
			malformed = fmt.Errorf("verify a webhook: secret number %d is not %s and then base64", i+1, secretPrefix)
			continue
		}
		tried = true
		want := sign(key, c.preamble, c.body)
		for _, signature := range c.signatures {
			if hmac.Equal(signature, want) {
				return nil
			}
		}
	}
	switch {
	case malformed != nil:
		return malformed // the request may be sound, and signed with that one
	case !tried:
		return errors.New("verify a webhook: the secret is empty; give the one that the provider signs with")
	}
	return unverified("no signature in %s matches; check the secret, and that nothing on the way changes the body", c.header)
}

func sign(key []byte, preamble string, body []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(preamble))
	mac.Write(body)
	return mac.Sum(nil)
}

// standardKey returns nil for a malformed secret.
func standardKey(secret string) []byte {
	return fromBase64(strings.TrimPrefix(strings.TrimSpace(secret), secretPrefix))
}

// plainSignature drops a prefix such as "sha256=". The length tells hex from base64. It returns nil for anything else.
func plainSignature(field string) []byte {
	field = strings.TrimRight(field, "=")
	field = field[strings.LastIndexByte(field, '=')+1:]
	if len(field) != hex.EncodedLen(sha256.Size) {
		return fromBase64(field)
	}
	signature, err := hex.DecodeString(field)
	if err != nil {
		return nil
	}
	return signature
}

// fromBase64 takes either alphabet, padded or not. It returns nil for anything else.
func fromBase64(text string) []byte {
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		if decoded, err := encoding.DecodeString(strings.TrimRight(text, "=")); err == nil {
			return decoded
		}
	}
	return nil
}
