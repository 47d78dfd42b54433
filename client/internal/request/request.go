// Package request is what the generated clients do to a request beyond what their generator writes.
package request

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/idpath"
)

// beforeID matches what stands before the id of an entity or a run in a path of either API.
var beforeID = regexp.MustCompile(`^\./v1/(entities/[^/]*|cluster/types/[^/]*/entities|workflows/[^/]*|cluster/workflows/[^/]*/runs)/`)

// Resolve is server.Parse for a path such as ./v1/entities/cart/a%2Fb/add.
// A segment that could lead to another resource, in Parse or in a proxy, is moved or refused.
func Resolve(server *url.URL, relative string) (*url.URL, error) {
	idAt := strings.Count(beforeID.FindString(relative), "/")
	segments, query := strings.Split(relative, "/"), ""
	for i := 1; i < len(segments); i++ {
		text, err := url.PathUnescape(segments[i])
		switch {
		case err != nil:
			return nil, err
		case i == idAt:
			segments[i], query = idpath.Place(text)
		case text == "" || text == "." || text == ".." || strings.ContainsAny(text, `/\`):
			return nil, fmt.Errorf("nothing was sent: %.80q is no name of a type, a method, a message or a member", text)
		}
	}
	resolved, err := server.Parse(strings.Join(segments, "/"))
	if err != nil {
		return nil, err
	}
	resolved.RawQuery = query
	return resolved, nil
}

// KeepID runs edit, and puts the id back if that has replaced the query string.
// The request would otherwise go to the entity whose id is the placeholder.
func KeepID(req *http.Request, edit func() error) error {
	id, moved := req.URL.Query()[idpath.Parameter]
	err := edit()
	if err == nil && moved && !req.URL.Query().Has(idpath.Parameter) {
		req.URL.RawQuery = strings.TrimPrefix(req.URL.RawQuery+"&"+url.Values{idpath.Parameter: id}.Encode(), "&")
	}
	return err
}

// Client returns the HTTP client for a server, where the user gives none.
func Client(server string) *http.Client {
	if strings.HasPrefix(strings.ToLower(server), "https:") {
		return &http.Client{Transport: pinging{}}
	}
	return &http.Client{}
}

// pinging is the default transport with pings. HTTP/2 has one connection for all calls, and
// without them keeps it after it has gone silent. A default that the program has replaced is used as it is.
type pinging struct{}

var (
	standard, _ = http.DefaultTransport.(*http.Transport)
	withPings   = sync.OnceValue(func() *http.Transport {
		transport := standard.Clone()
		transport.HTTP2 = cmp.Or(transport.HTTP2, &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 10 * time.Second})
		return transport
	})
)

func (pinging) RoundTrip(req *http.Request) (*http.Response, error) {
	if http.DefaultTransport != standard {
		return http.DefaultTransport.RoundTrip(req)
	}
	return withPings().RoundTrip(req)
}
