package client_test

import (
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/client"
)

func TestEventsSkipsCommentsAndAnUnfinishedEvent(t *testing.T) {
	long := `"` + strings.Repeat("x", 100<<10) + `"`
	text := "id: 1\nevent: view\ndata: null\n\n: keep-alive\n\nid: 2\nevent: said\ndata: " + long + "\n\nid: 3\nevent: said\ndata: 12"
	var got []client.Event
	for e, err := range client.Events(&http.Response{
		StatusCode: 200, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: io.NopCloser(strings.NewReader(text)),
	}, nil) {
		got = append(got, must(e, err))
	}
	want := []client.Event{{ID: "1", Name: "view", Data: []byte("null")}, {ID: "2", Name: "said", Data: []byte(long)}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %.100s", got)
	}
}

// trickle gives a little at a time, as a slow connection does.
type trickle struct{ io.Reader }

func (r trickle) Read(b []byte) (int, error) { return r.Reader.Read(b[:min(len(b), 8)]) }

// Searching this line again after each read would search 1 TiB.
func TestEventsSearchesALongLineOnce(t *testing.T) {
	const size = 4 << 20
	body := trickle{strings.NewReader("data: " + strings.Repeat("1", size) + "\r\n\r\n")}
	began, got := time.Now(), 0
	for e, err := range client.Events(&http.Response{
		StatusCode: 200, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: io.NopCloser(body),
	}, nil) {
		got += len(must(e, err).Data)
	}
	if took := time.Since(began); got != size || took > 10*time.Second {
		t.Errorf("got %d of %d bytes in %v", got, size, took)
	}
}
