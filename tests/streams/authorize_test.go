package streams

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/client"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestARefusalEndsAnOpenStreamAndAFailoverDoesNot(t *testing.T) {
	t.Parallel()
	c, open := start(t)
	g := c.Gateway("SHARDKEEL_API_KEYS=ann:ann-secret:read,bob:bob-secret:read")
	harness.Eventually(t, "the gateway with keys", g.Ready)
	follow := func(path, secret string) *stream {
		var got struct{ Ticket string }
		if err := json.Unmarshal([]byte(g.Do("GET", path+"/_ticket", "", "Authorization", "Bearer "+secret).Want(t, 200).Body), &got); err != nil {
			t.Fatal(err)
		}
		req, err := http.NewRequestWithContext(patient(t), "GET", g.URL+path+"/_events?_ticket="+got.Ticket, nil)
		if err != nil {
			t.Fatal(err)
		}
		return pull(t, client.Events(http.DefaultClient.Do(req))).want("view", "null") //nolint:bodyclose // Events closes it
	}
	ann, bob := follow(harness.SingletonPath("club"), "ann-secret"), follow(harness.SingletonPath("club"), "bob-secret")
	room := follow(harness.EntityPath("room", "a"), "ann-secret")
	open.SingletonCommand("club", "say", once).Want(t, 200)
	ann.want("said", said(1))
	open.SingletonCommand("club", "ban", `{"text":"ann","times":1}`).Want(t, 200)
	promised := time.After(5 * time.Second)

	successor := c.WorkerFrom(probe)
	successor.UID()
	c.Workers[0].Kill()
	open.AwaitOwned(successor)
	<-promised
	open.SingletonCommand("club", "say", once).Want(t, 200)
	open.Command("room", "a", "say", once).Want(t, 200)
	bob.want("said", said(1)).want("said", said(2))
	room.want("said", said(1))
	if e, err, more := ann.next(); more {
		t.Errorf("the banned caller got %s, %v, want the stream's end", e, err)
	}
}
