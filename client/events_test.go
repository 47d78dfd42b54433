package client_test

import (
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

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
