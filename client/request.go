package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// QueryList adds a list to the input of one query, as a repeated parameter.
// A [QueryInput] takes only scalars.
func QueryList[T any](name string, values ...T) RequestEditorFn {
	return func(_ context.Context, req *http.Request) error {
		query := req.URL.Query()
		for _, v := range values {
			query.Add(name, fmt.Sprint(v))
		}
		req.URL.RawQuery = query.Encode()
		return nil
	}
}

// resolve takes the place of server.Parse in the generated code. That would
// drop an id of "." from the path, and so turn its query "total" into the view
// of the entity "total". Escaped, the id reaches the gateway, which refuses it.
func resolve(server *url.URL, relative string) (*url.URL, error) {
	segments := strings.Split(relative, "/")
	for i, s := range segments {
		if i > 0 && (s == "." || s == "..") {
			segments[i] = strings.Repeat("%2E", len(s))
		}
	}
	return server.Parse(strings.Join(segments, "/"))
}
