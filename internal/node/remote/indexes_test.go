package remote

import "testing"

func TestWhatChangesAnIndex(t *testing.T) {
	parse := func(members string) *manifest {
		t.Helper()
		m, err := parseManifest([]byte(declaring("indexes", `{"name":"x",`+members+`}`)))
		if err != nil {
			t.Fatal(err)
		}
		return m
	}
	const key, value = `"key":"a:string b:time"`, `"value":{"required":["n","title"],"properties":{"n":{"type":"integer"},"title":{}}}`
	before := parse(key + "," + value)
	// Stored entries are named by it.
	if got := before.Types[0].Indexes[0].form(); got != "zB8Yqh" {
		t.Errorf("the form is %s, so an upgrade would build every index anew", got)
	}
	for _, c := range []struct {
		members       string
		rolls, builds bool
	}{
		{key + `,"value":{"properties":{"title":{},"n":{"type":"integer"}},"required":["title","n"]}`, false, false},
		{key + `,"value":{"title":"t","required":["n","title"],"properties":{"n":{"type":"integer","description":"d"},"title":{}}}`, true, false},
		{key + "," + value + `,"public":true`, true, false},
		{key + `,"value":{"required":["n","title"],"properties":{"n":{"type":"integer"}}}`, true, true},
		{key, true, true},
		{`"key":"b:time a:string",` + value, true, true},
	} {
		after := parse(c.members)
		if rolls, builds := !same(before, after), before.Types[0].Indexes[0].form() != after.Types[0].Indexes[0].form(); rolls != c.rolls || builds != c.builds {
			t.Errorf("%s rolls: %t, and builds: %t", c.members, rolls, builds)
		}
	}
}
