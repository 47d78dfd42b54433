package client

import (
	"context"
	"net/http"
)

// WithToken sends token, the secret of an API key, with every request. An
// empty token sends nothing, for a gateway without keys.
func WithToken(token string) ClientOption {
	return WithRequestEditorFn(func(_ context.Context, req *http.Request) error {
		if token != "" {
			req.Header.Set("Authorization", "Bearer "+token)
		}
		return nil
	})
}
