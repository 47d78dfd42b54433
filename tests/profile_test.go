//go:build unix

package tests

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestProfilesAreServedOnlyWhenAskedFor(t *testing.T) {
	t.Parallel()
	const on = "SHARDKEEL_PPROF=true"
	c := harness.New(t, redistest.Start(t))
	plainWorker, worker := c.Worker().AdminURL, c.Worker(on).AdminURL
	plainGateway, gateway := c.Gateway().AdminURL, c.Gateway(on, "SHARDKEEL_API_KEYS="+testKeys).AdminURL
	for _, want := range []struct {
		url, profile, key string
		status            int
	}{
		{plainWorker, "heap", "", 404},
		{plainGateway, "heap", "", 404},
		{worker, "heap", "", 200},
		{worker, "profile?seconds=21", "", 400},
		{worker, "goroutine?debug=2", "", 200},
		{worker, "goroutine?debug=yes", "", 400},
		{worker, "nonsense", "", 404},
		{gateway, "heap", "", 401},
		{gateway, "heap", "w", 403},
		{gateway, "profile?seconds=1", "a", 200},
		{gateway, "goroutine?debug=1", "a", 200},
	} {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, want.url+"/debug/pprof/"+want.profile, nil)
		if want.key != "" {
			req.Header.Set("Authorization", bearer(want.key)[1])
		}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		start, contentType := "\x1f\x8b", "application/octet-stream"
		if strings.Contains(want.profile, "debug=") {
			start, contentType = "goroutine ", "text/plain; charset=utf-8"
		}
		served := bytes.HasPrefix(body, []byte(start)) && resp.Header.Get("Content-Type") == contentType
		if resp.StatusCode != want.status || served != (want.status == 200) {
			t.Errorf("%+v: got %d %.80q", want, resp.StatusCode, body)
		}
	}
}
