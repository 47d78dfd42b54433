package client

import (
	"context"
	"net/http"
	"strings"
)

var keyEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// Idempotent makes one command or delete safe to repeat: with the same key
// it takes effect once, and gets its first answer again. A key is 1 to 255 bytes
// of printable ASCII. Make it before the first try, as with [crypto/rand.Text].
// The key that the client makes otherwise covers only the retries of one call.
func Idempotent(key string) RequestEditorFn {
	return func(_ context.Context, req *http.Request) error {
		// In quotes, so that spaces and quotes at its ends arrive too.
		req.Header.Set("Idempotency-Key", `"`+keyEscaper.Replace(key)+`"`)
		return nil
	}
}
