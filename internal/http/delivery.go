package httpapi

import (
	"net/http"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	maxKeyBytes  = 255
	respondAsync = "respond-async"
)

// readDelivery fills in how x.req is to be delivered: once for its key, and now or later.
func (x *exchange) readDelivery() (err *call.Error) {
	h, req := x.r.Header, &x.req
	// A read is safe to repeat as it is, so its key is ignored.
	if lines := h["Idempotency-Key"]; lines != nil && !req.Kind.Reads() {
		req.Key.Value, err = parseKey(lines)
		if err != nil {
			return err
		}
	}
	delay := h["Shardkeel-Delay"]
	if delay != nil {
		if req.Kind != call.Command {
			return call.Errorf(call.CodeInvalidRequest, "only a command takes Shardkeel-Delay, and this %s would run at once; remove the header", x.r.Method)
		}
		req.Delay, err = parseDelay(delay)
		if err != nil {
			return err
		}
	}
	_, prefersAsync := preference(h["Prefer"], respondAsync)
	req.Async = delay != nil || req.Kind == call.Command && prefersAsync
	if req.Async && (req.IfMatch != nil || req.IfNoneMatch != nil) {
		return call.Errorf(call.CodeInvalidRequest,
			"a command that runs later takes no If-Match or If-None-Match; remove the condition, or remove Prefer: respond-async and Shardkeel-Delay")
	}
	return nil
}

// parseKey takes a key bare, or as a string of RFC 8941. Both spell the same key.
func parseKey(lines []string) (string, *call.Error) {
	if len(lines) > 1 {
		return "", call.Errorf(call.CodeInvalidRequest, "Idempotency-Key is repeated; send it once")
	}
	key, ok := lines[0], true
	if strings.HasPrefix(key, `"`) {
		key, ok = unquote(key)
	}
	switch {
	case !ok:
		return "", call.Errorf(call.CodeInvalidRequest,
			`Idempotency-Key has a malformed quoted string; end it with its quote and write " and \ as \" and \\, or send the key bare`)
	case key == "":
		// Most likely a script's unset variable, which must not lift the protection.
		return "", call.Errorf(call.CodeInvalidRequest, "Idempotency-Key is empty; send a unique value, such as a UUID, or leave the header out")
	}
	return checkKey("Idempotency-Key", key)
}

// checkKey returns a key that has come in the named header or field.
func checkKey(name, key string) (string, *call.Error) {
	switch {
	case len(key) > maxKeyBytes:
		return "", call.Errorf(call.CodeInvalidRequest, "%s has %d bytes; use at most %d", name, len(key), maxKeyBytes)
	case strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }):
		return "", call.Errorf(call.CodeInvalidRequest, "%s has a character that is not printable ASCII; use a UUID, or encode the key", name)
	}
	return key, nil
}

func unquote(quoted string) (string, bool) {
	var text []byte
	for i := 1; i < len(quoted); i++ {
		switch quoted[i] {
		case '"':
			return string(text), i == len(quoted)-1
		case '\\':
			i++
			if i == len(quoted) || quoted[i] != '"' && quoted[i] != '\\' {
				return "", false
			}
		}
		text = append(text, quoted[i])
	}
	return "", false
}

func parseDelay(lines []string) (time.Duration, *call.Error) {
	if len(lines) > 1 {
		return 0, call.Errorf(call.CodeInvalidRequest, "Shardkeel-Delay is repeated; send it once")
	}
	delay, err := time.ParseDuration(lines[0])
	// ParseDuration takes "0" with no unit. Refuse it like any other bare number.
	if err != nil || strings.HasSuffix(lines[0], "0") {
		return 0, call.Errorf(call.CodeInvalidRequest,
			"Shardkeel-Delay is %.40q; send a number with a unit of ms, s, m or h, such as 90s or 1h30m", lines[0])
	}
	if delay < 0 || delay > call.MaxDelay {
		return 0, call.Errorf(call.CodeInvalidRequest, "Shardkeel-Delay is %.40q; send from 0s to %dh", lines[0], call.MaxDelay/time.Hour)
	}
	return delay, nil
}

// preference looks through Prefer (RFC 7240) for the first of a name. Unknown ones may be ignored.
func preference(lines []string, wanted string) (value string, found bool) {
	for _, line := range lines {
		start, quoted := 0, false
		for i := 0; i <= len(line); i++ {
			switch {
			case i == len(line) || line[i] == ',' && !quoted:
				pair, _, _ := strings.Cut(line[start:i], ";")
				name, value, _ := strings.Cut(pair, "=")
				if strings.EqualFold(strings.TrimSpace(name), wanted) {
					return strings.TrimSpace(value), true
				}
				start = i + 1
			case line[i] == '"':
				quoted = !quoted
			case line[i] == '\\' && quoted:
				i++
			}
		}
	}
	return "", false
}

// writeAccepted answers a command that is stored and will run later.
func (x *exchange) writeAccepted(body []byte) {
	x.w.Header().Set("Preference-Applied", respondAsync)
	x.w.Header().Set("Location", x.messagePath(call.MessageIDOf(body)))
	x.write(http.StatusAccepted, jsonType, body)
}
