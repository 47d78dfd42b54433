package httpapi_test

import (
	"encoding/json"
	"os"
	"testing"

	"go.yaml.in/yaml/v4"

	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/testing/apitest"
	"github.com/shardkeel/shardkeel/internal/testing/sockettest"
)

func TestDocumentsMatchTheServers(t *testing.T) {
	o := httpapi.Options{Cluster: fakeCluster{actions: make(chan string, 10)}}
	for _, g := range []*gateway{servePublic(t, o), serveAdmin(t, o)} {
		doc, err := g.api.Document()
		if err != nil {
			t.Fatal(err)
		}
		served, err := apitest.Load([]byte(g.do("GET", "/openapi.json", "").body))
		if err != nil {
			t.Fatal(err)
		}
		got, _ := json.Marshal(served)
		if want, err := json.Marshal(doc); err != nil || string(got) != string(want) {
			t.Errorf("the served copy of %q is stale; run go generate ./internal/http", doc.Info.Title)
		}
		for pattern, item := range doc.Paths.Map() {
			if pattern == socketPath {
				sockettest.Open(t, nil, g.URL).WantQuiet()
				continue
			}
			for method := range item.Operations() {
				query, headers := exampleAct(pattern, "", nil)
				if a := g.do(method, example.Replace(pattern)+query, exampleBody(pattern), headers...); a.status > 299 {
					t.Errorf("%s is described, but answers %d %s", a.request, a.status, a.body)
				}
			}
		}
	}
}

func TestDocumentsAreSorted(t *testing.T) {
	for _, file := range []string{"../../openapi.yaml", "../../openapi-admin.yaml"} {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		var root yaml.Node
		if err := yaml.Unmarshal(source, &root); err != nil {
			t.Fatal(err)
		}
		wantSorted(t, file, &root)
	}
}

func wantSorted(t *testing.T, file string, n *yaml.Node) {
	for i, child := range n.Content {
		// A mapping's content alternates between keys and values.
		if n.Kind == yaml.MappingNode && i >= 2 && i%2 == 0 && child.Value < n.Content[i-2].Value {
			t.Errorf("%s:%d: %q belongs before %q", file, child.Line, child.Value, n.Content[i-2].Value)
		}
		wantSorted(t, file, child)
	}
}
