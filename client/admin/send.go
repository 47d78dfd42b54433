package admin

import (
	"net/http"

	"github.com/shardkeel/shardkeel/client/internal/redirect"
)

// send takes the place of doer.Do in the generated code.
func send(doer HttpRequestDoer, req *http.Request) (*http.Response, error) {
	return redirect.Do(doer, req)
}
