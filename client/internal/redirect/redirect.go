// Package redirect keeps the clients from following a redirect to a wrong answer.
//
// A gateway never redirects, but a proxy in front of it may. net/http would then
// repeat a DELETE or a POST as a GET, whose success reads as the request's own,
// and would take the token along to any port or subdomain of the host.
package redirect

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// ErrRefused ends the error for a redirect.
var ErrRefused = errors.New("which no gateway does; give the client the gateway's final address")

// Doer sends requests.
type Doer interface {
	Do(*http.Request) (*http.Response, error)
}

// Do sends req, and makes an error of every redirect but a harmless one. An
// *http.Client is kept from following the others. Any other Doer cannot be, so
// the answer that it got by following one is refused.
func Do(doer Doer, req *http.Request) (*http.Response, error) {
	if client, ok := doer.(*http.Client); ok {
		doer = restrained(client)
	}
	resp, err := doer.Do(req)
	if err != nil || resp == nil {
		return resp, err
	}
	if err := check(req, resp); err != nil {
		if resp.Body != nil {
			_ = resp.Body.Close()
		}
		return nil, err
	}
	return resp, nil
}

// restrained returns a copy, since the client may serve others too.
func restrained(client *http.Client) *http.Client {
	c := *client
	c.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		if !harmless(via[len(via)-1], next) {
			return http.ErrUseLastResponse
		}
		if client.CheckRedirect != nil {
			return client.CheckRedirect(next, via)
		}
		return nil
	}
	return &c
}

// harmless reports whether next is the same request to the same host, moved from http to https.
func harmless(last, next *http.Request) bool {
	return next.Method == last.Method && last.URL.Scheme == "http" && next.URL.Scheme == "https" &&
		strings.EqualFold(next.URL.Hostname(), last.URL.Hostname()) && next.URL.RequestURI() == last.URL.RequestURI()
}

func check(req *http.Request, resp *http.Response) error {
	if resp.StatusCode/100 == 3 && resp.StatusCode != http.StatusNotModified {
		target, _ := resp.Location() // nil without one
		return refusal(req, resp.StatusCode, target)
	}
	// Each request that a redirect caused holds the response that did so.
	for next := resp.Request; next != nil && next.Response != nil; next = next.Response.Request {
		if last := next.Response.Request; last == nil || !harmless(last, next) {
			return refusal(req, next.Response.StatusCode, next.URL)
		}
	}
	return nil
}

func refusal(req *http.Request, status int, target *url.URL) error {
	var to string
	if target != nil {
		// A login page's query can hold secrets.
		to = " to " + (&url.URL{Scheme: target.Scheme, Host: target.Host, Path: target.Path}).String()
	}
	return fmt.Errorf("%s %s was redirected%s with status %d, %w", req.Method, req.URL.Redacted(), to, status, ErrRefused)
}
