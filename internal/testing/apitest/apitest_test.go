package apitest_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/apitest"
)

func TestValidate(t *testing.T) {
	const (
		entity      = "/v1/entities/counter/a%2Fb"
		jsonType    = "Content-Type: application/json"
		problemType = "Content-Type: application/problem+json"
		problem     = `{"type":"about:blank","title":"t","status":404,"code":"c","outcome":"not_applied",` +
			`"detail":"d","trace_id":"0af7651916cd43dd8448eb211c80319c"}`
	)
	for _, c := range []struct {
		name, method, path string
		status             int
		header, body       string
		valid              bool
	}{
		{"a result", "POST", entity + "/add/", 200, jsonType, `{"value":1}`, true},
		{"a rejection", "POST", entity + "/add", 409, problemType, problem, true},
		{"no route", "GET", "/nope", 404, problemType, problem, true},
		{"no body for HEAD", "HEAD", "/healthz", 200, jsonType, "", true},
		{"broken JSON", "POST", entity + "/add", 200, jsonType, `{`, false},
		{"another status", "POST", entity + "/add", 201, jsonType, `{}`, false},
		{"a bare problem", "POST", entity + "/add", 400, problemType, `{"code":"c"}`, false},
		{"a problem as plain JSON", "POST", entity + "/add", 400, jsonType, problem, false},
		{"no Retry-After", "POST", entity + "/add", 503, problemType, problem, false},
		{"no Cache-Control on 304", "GET", entity, 304, `ETag: "v"`, "", false},
		{"a body on 204", "DELETE", entity, 204, jsonType, `{}`, false},
		{"a route that is not described", "GET", "/nope", 200, jsonType, `{}`, false},
		{"a method that is not described", "PUT", entity, 200, jsonType, `{}`, false},
	} {
		resp := &http.Response{
			Request: httptest.NewRequest(c.method, c.path, nil), StatusCode: c.status,
			Header: http.Header{}, Body: io.NopCloser(strings.NewReader(c.body)),
		}
		name, value, _ := strings.Cut(c.header, ": ")
		resp.Header.Set(name, value)
		if err := apitest.Public.Validate(resp); (err == nil) != c.valid {
			t.Errorf("%s: got %v, want valid = %t", c.name, err, c.valid)
		}
		if body, _ := io.ReadAll(resp.Body); string(body) != c.body {
			t.Errorf("%s: the body became %q", c.name, body)
		}
	}
}
