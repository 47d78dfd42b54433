package remote

import (
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

// rekeyed is an endpoint whose handlers have a later key for each table than its manifest, until "deploy" is called.
const rekeyed = `
import json, os, sys
sys.path.insert(0, "../../examples/python")
from shardkeel import Table, server

RENAMED, RETYPED = Table("renamed", "store:string n:integer"), Table("retyped", "time")
command = {"kind": "command", "public": True}
shop = {"name": "shop", "shards": 1, "methods": dict.fromkeys(["rename", "retype", "list", "deploy"], command),
        "tables": [Table("renamed", "shop:string n:integer"), Table("retyped", "string")]}

def retype(turn):
    RETYPED.clear(turn)
    RETYPED.put(turn, "2030-01-01T00:00:00Z", 1)
    return {"result": None}

http = server(("127.0.0.1", 0), os.environ["SECRET"].encode(), {"protocol": 1, "types": [shop]}, {
    ("shop", "rename"): lambda turn: {"result": RENAMED.put(turn, {"store": "a", "n": 1}, 1)},
    ("shop", "retype"): retype,
    ("shop", "list"): lambda turn: {"result": RENAMED.scan(turn) + RETYPED.scan(turn)},
    ("shop", "deploy"): lambda turn: {"result": shop.update(tables=[RENAMED, RETYPED])},
})
print(json.dumps({"msg": "listening", "url": f"http://127.0.0.1:{http.server_port}"}), file=sys.stderr, flush=True)
http.serve_forever()
`

func TestNoRowIsStoredUnderAnotherKeyThanTheEndpoints(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	endpoint := harness.Start(t, proc.Spec{Name: "shop", Path: findPython(t), Args: []string{"-B", "-c", rekeyed}, Env: []string{"SECRET=" + secret}})
	c := harness.New(t, redistest.Start(t), settings(endpoint.AwaitRecord("listening").Text("url"),
		"SHARDKEEL_BUILTINS=none", "SHARDKEEL_REMOTE_MANIFEST_INTERVAL=100ms")...).Up(1, 1)
	g := c.Gateways[0]
	for _, method := range []string{"rename", "retype"} {
		// A 500 would use up the attempts of a timer or a send.
		if r := g.Command("shop", "a", method, ""); r.Status != 503 {
			t.Errorf("got %v, want 503", r)
		}
	}
	g.Command("shop", "b", "deploy", "").Want(t, 200)
	awaitRolls(t, c.Workers[0], 1)
	g.Command("shop", "a", "list", "").WantBody(t, "[]")
	g.Command("shop", "a", "rename", "").Want(t, 200)
	g.Command("shop", "a", "retype", "").Want(t, 200)
	g.Command("shop", "a", "list", "").WantBody(t, `[[{"store":"a","n":1},1],["2030-01-01T00:00:00Z",1]]`)
}
