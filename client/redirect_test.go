package client_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/shardkeel/shardkeel/client"
	"github.com/shardkeel/shardkeel/client/admin"
)

func redirector(t *testing.T, status int, to string) string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, to+r.RequestURI, status)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

// wrapped hides that it is an *http.Client, as one that retries or traces does.
type wrapped struct{ *http.Client }

func TestARedirectIsAnError(t *testing.T) {
	var arrived atomic.Int64
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { arrived.Add(1) }))
	defer elsewhere.Close()
	ctx, own := t.Context(), new(http.Client)
	for name, doer := range map[string]client.HttpRequestDoer{"default": nil, "own": own, "wrapped": wrapped{own}} {
		for _, status := range []int{301, 302, 303, 307, 308} {
			arrived.Store(0)
			url := redirector(t, status, elsewhere.URL)
			c := must(client.NewClientWithResponses(url, client.WithToken("secret"), client.WithHTTPClient(doer)))
			a := must(admin.NewClientWithResponses(url, admin.WithToken("secret"), admin.WithHTTPClient(doer)))
			errs := map[string]error{}
			_, errs["delete"] = c.DeleteEntityWithResponse(ctx, "counter", "a", nil)
			_, errs["command"] = c.RunCommandWithResponse(ctx, "counter", "a", "add", nil, client.Value(`{}`))
			_, errs["admin"] = a.ListMembersWithResponse(ctx)
			for _, err := range client.Events(c.StreamEvents(ctx, "counter", "a", nil)) { //nolint:bodyclose // Events does
				errs["stream"] = err
			}
			for request, err := range errs {
				if err == nil || !strings.Contains(err.Error(), "redirected to "+elsewhere.URL) {
					t.Errorf("%s client, %s, status %d: got %v", name, request, status, err)
				}
			}
			if name != "wrapped" && arrived.Load() > 0 {
				t.Errorf("the %s client took its token along after status %d", name, status)
			}
		}
	}
	if own.CheckRedirect != nil {
		t.Error("the user's own client was changed")
	}
}

func TestOnlyTheSameRequestMovesToHTTPS(t *testing.T) {
	secure := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Method+" "+string(must(io.ReadAll(r.Body))))
	}))
	defer secure.Close()
	for _, doer := range []client.HttpRequestDoer{secure.Client(), wrapped{secure.Client()}} {
		for _, c := range []struct {
			status   int
			to, want string
		}{{308, secure.URL, "POST {}"}, {301, secure.URL, ""}, {308, secure.URL + "/login", ""}} {
			api := must(client.NewClientWithResponses(redirector(t, c.status, c.to), client.WithHTTPClient(doer)))
			r, err := api.RunCommandWithResponse(t.Context(), "counter", "a", "add", nil, client.Value(`{}`))
			if (err == nil) != (c.want != "") || err == nil && string(r.Body) != c.want {
				t.Errorf("%T, %+v: got %+v and %v", doer, c, r, err)
			}
		}
	}
}
