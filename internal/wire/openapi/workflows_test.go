package openapi_test

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/openapi"
)

const cents = `{"type":"object","properties":{"cents":{"type":"integer"}},"required":["cents"]}`

func workflow(t *testing.T, name, schema string) openapi.Published {
	return published(t, "workflow."+name, call.Command, schema, "start", "cancel", "view", "events", "approve")
}

func TestWorkflowsAreTyped(t *testing.T) {
	t.Parallel()
	text, err := openapi.Build([]openapi.Published{
		workflow(t, "pay", cents),
		workflow(t, "clash", `{"type":"object","properties":{"a_b":{},"ab":{}}}`),
		published(t, "workflow.private", call.Command, cents, "poke"),
	})
	if err != nil {
		t.Fatal(err)
	}
	paths := load(t, text).Paths.Map()
	for path, want := range map[string][2]string{
		"pay/{id}":                       {"PayRunInput", "PayRunStatus"},
		"pay/{id}/signals/approve":       {"PaySignalApproveInput", "PayRunStatus"},
		"pay/{id}/signals/approve/start": {"PaySignalApproveWithStart", "PayRunStatus"},
		"clash/{id}":                     {"Value", "ClashRunStatus"},
		"private/{id}/signals/poke":      {"PrivateSignalPokeInput", "RunStatus"},
	} {
		op := paths["/v1/workflows/"+path].Post
		got := [2]string{op.RequestBody.Value.Content["application/json"].Schema.Ref, op.Responses.Status(202).Value.Content["application/json"].Schema.Ref}
		if got != [2]string{"#/components/schemas/" + want[0], "#/components/schemas/" + want[1]} {
			t.Errorf("%s takes and gives %v, want %v", path, got, want)
		}
	}
	for _, path := range []string{"private/{id}", "private/{id}/signals/poke/start", "pay/{id}/signals/cancel"} {
		if paths["/v1/workflows/"+path] != nil {
			t.Errorf("the document has %s", path)
		}
	}
	if paths["/v1/workflows/pay/{id}/_events"].Get.Extensions["x-events"] == nil {
		t.Error("the events have no schema")
	}
}

func TestAWorkflowGivesWayToEveryOtherName(t *testing.T) {
	t.Parallel()
	users := []openapi.Published{
		published(t, "pay", call.Command, cents, "start_run", "run", "signal_approve"),
		published(t, "pay_later", call.Command, cents, "m"),
		published(t, "start", call.Command, cents, "run"),
	}
	flows := []openapi.Published{workflow(t, "pay", `{"type":"string"}`), workflow(t, "pay-later", cents), workflow(t, "pay_later", cents)}
	if err := openapi.Check(flows, users); err != nil {
		t.Error(err)
	}
	if err := openapi.Check(users, flows); err != nil {
		t.Error(err)
	}
	var docs [2]struct {
		Paths      map[string]any
		Components struct{ Schemas map[string]any }
	}
	for i, all := range [][]openapi.Published{users, append(flows, users...)} {
		text, err := openapi.Build(all)
		if err != nil {
			t.Fatal(err)
		}
		load(t, text) // which refuses an operation's id that is used twice
		if err := json.Unmarshal(text, &docs[i]); err != nil {
			t.Fatal(err)
		}
	}
	for _, parts := range [][2]map[string]any{{docs[0].Paths, docs[1].Paths}, {docs[0].Components.Schemas, docs[1].Components.Schemas}} {
		for name, before := range parts[0] {
			if !reflect.DeepEqual(before, parts[1][name]) {
				t.Errorf("the workflows have changed %s", name)
			}
		}
	}
	if docs[1].Components.Schemas["PayRunInput2"] == nil || docs[1].Paths["/v1/workflows/pay-later/{id}"] == nil {
		t.Error("a workflow whose names were taken is not typed")
	}
}
