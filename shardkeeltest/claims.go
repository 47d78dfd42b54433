package shardkeeltest

import (
	"context"
	"encoding/json"
	"maps"

	sk "github.com/shardkeel/shardkeel"
)

// AsUser is [Kit.As] for the bearer of a JWT: [sk.Turn.Caller] is the name, and
// [sk.Turn.Claims] gives the claims, with the name as "sub".
//
//	ann := k.AsUser("ann", map[string]any{"tenant": "acme", "roles": []string{"admin"}})
func (k *Kit) AsUser(name string, claims map[string]any) *sk.Cluster {
	k.t.Helper()
	all := map[string]any{}
	maps.Copy(all, claims)
	all["sub"] = name
	text, err := json.Marshal(all)
	if err != nil {
		k.t.Fatalf("shardkeeltest: the claims of %q are not JSON: %v", name, err)
	}
	// No key's name holds a line end, so this is never one of As's connections.
	key := "\n" + string(text)
	if k.outsiders[key] == nil {
		c, err := sk.Connect(context.Background(), k.assembledWith(name, string(text))...)
		if err != nil {
			k.t.Fatalf("shardkeeltest: %v", err)
		}
		k.outsiders[key] = c
	}
	return k.outsiders[key]
}
