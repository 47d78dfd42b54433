package webhook

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	passes        = "passes"
	rejected      = "rejected"
	misconfigured = "misconfigured"
)

func verdict(err error) string {
	switch e, ok := errors.AsType[*call.Error](err); {
	case err == nil:
		return passes
	case ok && e.Rejected && e.Status == http.StatusUnauthorized:
		return rejected
	}
	return misconfigured
}

// The request and its signature are the example that the Standard Webhooks libraries test with.
func TestStandardWebhooks(t *testing.T) {
	const (
		secret, other = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "whsec_b3RoZXI="
		id, timestamp = "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330"
		body          = `{"test": 2432232314}`
		signature     = "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
	)
	byEmptyKey := "v1," + base64.StdEncoding.EncodeToString(sign(nil, id+"."+timestamp+".", []byte(body)))
	for name, c := range map[string]struct {
		header, value string
		more          string
		late          time.Duration
		secrets       []string
		want          string
	}{
		"as sent":            {want: passes},
		"five minutes old":   {late: tolerance, want: passes},
		"too old":            {late: tolerance + time.Second, want: rejected},
		"too new":            {late: -tolerance - time.Second, want: rejected},
		"a longer body":      {more: " ", want: rejected},
		"another id":         {header: idHeader, value: "msg_2", want: rejected},
		"no id":              {header: idHeader, want: rejected},
		"another timestamp":  {header: timestampHeader, value: "1614265331", want: rejected},
		"no number":          {header: timestampHeader, value: "noon", want: rejected},
		"no signature":       {header: signatureHeader, want: rejected},
		"an empty signature": {header: signatureHeader, value: "v1,", want: rejected},
		"half a signature":   {header: signatureHeader, value: signature[:23], want: rejected},
		"another version":    {header: signatureHeader, value: "v2" + signature[2:], want: rejected},
		"several signatures": {header: signatureHeader, value: "v1a,AAAA v1,!! " + signature + ", v1,AAAA", want: passes},
		"another secret":     {secrets: []string{other}, want: rejected},
		"a rotation":         {secrets: []string{other, "", "whsec_!", secret + "\n"}, want: passes},
		"no secret":          {header: signatureHeader, value: byEmptyKey, secrets: []string{}, want: misconfigured},
		"an empty secret":    {header: signatureHeader, value: byEmptyKey, secrets: []string{""}, want: misconfigured},
		"a bare prefix":      {header: signatureHeader, value: byEmptyKey, secrets: []string{"whsec_"}, want: misconfigured},
		"a malformed secret": {header: signatureHeader, value: byEmptyKey, secrets: []string{other, "whsec_!"}, want: misconfigured},
		"an unset old one":   {header: signatureHeader, value: byEmptyKey, secrets: []string{secret, ""}, want: rejected},
	} {
		r := Request{Header: http.Header{idHeader: {id}, timestampHeader: {timestamp}, signatureHeader: {signature}}, Body: []byte(body + c.more)}
		r.Header.Set(c.header, c.value)
		if c.secrets == nil {
			c.secrets = []string{secret}
		}
		got, err := r.VerifyStandard(time.Unix(1614265330, 0).Add(c.late), c.secrets)
		if verdict(err) != c.want || (got == id) != (err == nil) {
			t.Errorf("%s: got %q and %v, want it %s", name, got, err, c.want)
		}
	}
}

// The key, the body and the digest are test case 2 of RFC 4231.
func TestPlainHMAC(t *testing.T) {
	const body, inHex = "what do ya want for nothing?", "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"
	digest, _ := hex.DecodeString(inHex)
	inBase64 := base64.StdEncoding.EncodeToString(digest)
	for _, c := range []struct{ value, secret, want string }{
		{inHex, "Jefe", passes},
		{"sha256=" + inHex, "Jefe", passes},
		{inBase64, "Jefe", passes},
		{"sha256=" + inBase64, "Jefe", passes},
		{"v1=00, v1=" + inHex, "Jefe", passes},
		{inHex, "jefe", rejected},
		{inHex[:62], "Jefe", rejected},
		{inHex + "00", "Jefe", rejected},
		{"sha256=", "Jefe", rejected},
		{"", "Jefe", rejected},
		{hex.EncodeToString(sign(nil, "", []byte(body))), "", misconfigured},
		{hex.EncodeToString(sign([]byte("\n"), "", []byte(body))), "\n", misconfigured},
	} {
		r := Request{Header: http.Header{"X-Signature": {c.value}}, Body: []byte(body)}
		if err := r.VerifyHMAC("x-signature", []string{c.secret}); verdict(err) != c.want {
			t.Errorf("%q by %q: got %v, want it %s", c.value, c.secret, err, c.want)
		}
	}
}
