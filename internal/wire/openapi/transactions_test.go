package openapi_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/openapi"
)

const amount = `{"type":"object","additionalProperties":false,"required":["n"],"properties":{"n":{"type":"integer"}}}`

func withAllKinds(t *testing.T, name string, d openapi.Description) openapi.Published {
	t.Helper()
	d.Methods = map[string]openapi.Method{
		"add":  {Kind: call.Command, Input: []byte(amount)},
		"find": {Kind: call.Query, Input: []byte(amount)},
		"any":  {Kind: call.Command},
		"view": {Kind: call.View}, "delete": {Kind: call.Delete}, "events": {Kind: call.Watch},
	}
	text, err := d.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return openapi.Published{Name: name, Service: d.Family == openapi.Service, Texts: []string{text}}
}

func TestAStepIsOneOfTheMethods(t *testing.T) {
	t.Parallel()
	text, _ := openapi.Build([]openapi.Published{
		withAllKinds(t, "cart", openapi.Description{Family: openapi.Entity}),
		withAllKinds(t, "chief", openapi.Description{Family: openapi.Singleton}),
		withAllKinds(t, "cache", openapi.Description{Family: openapi.Entity, Local: true}),
		withAllKinds(t, "mail", openapi.Description{Family: openapi.Service}),
		published(t, "twin", call.Command, amount, "a-b", "a_b"),
	})
	schemas := load(t, text).Components.Schemas
	for step, fits := range map[string]bool{
		`{"type":"cart","id":"a","method":"add","input":{"n":1},"if_match":"*"}`: true,
		`{"type":"cart","id":"a","method":"add","input":{"n":"1"}}`:              false,
		`{"type":"cart","id":"a","method":"add"}`:                                false,
		`{"type":"cart","method":"add","input":{"n":1}}`:                         false,
		`{"type":"cart","id":"a","method":"find","input":{"n":1}}`:               true,
		`{"type":"cart","id":"a","method":"find","input":{"m":1}}`:               false,
		`{"type":"cart","id":"a","method":"any","input":[1]}`:                    true,
		`{"type":"cart","id":"a","method":"any"}`:                                true,
		`{"type":"cart","id":"a","method":"view"}`:                               true,
		`{"type":"cart","id":"a","method":"view","input":{}}`:                    false,
		`{"type":"cart","id":"a","method":"delete"}`:                             true,
		`{"type":"cart","id":"a","method":"events"}`:                             false,
		`{"singleton":"chief","method":"add","input":{"n":1}}`:                   true,
		`{"singleton":"chief","method":"delete"}`:                                false,
		`{"type":"chief","id":"a","method":"view"}`:                              false,
		`{"type":"cache","id":"a","method":"view"}`:                              false,
		`{"type":"mail","id":"a","method":"any"}`:                                false,
		`{"type":"twin","id":"a","method":"a-b","input":{"n":"1"}}`:              false,
		`{"type":"twin","id":"a","method":"a_b","input":{"n":"1"}}`:              true, // its names have collided
	} {
		var value any
		if err := json.Unmarshal([]byte(`{"steps":[`+step+`]}`), &value); err != nil {
			t.Fatal(err)
		}
		if err := schemas["Transaction"].Value.VisitJSON(value); (err == nil) != fits {
			t.Errorf("%s: got %.300v", step, err)
		}
	}
	if got := schemas["CartFindStep"].Value.Extensions["x-result"]; got != "#/components/schemas/CartFindOutput" {
		t.Errorf("the result of a step is %v", got)
	}
}

func TestUsersKeepTheNamesOfTransactions(t *testing.T) {
	t.Parallel()
	all := []openapi.Published{
		published(t, "run", call.Command, amount, "transaction"),
		published(t, "transaction", call.Command, amount, "step", "result", "results"),
		published(t, "cart", call.Command, amount, "find_step"),
		published(t, "cart_find", call.Command, amount, "other"),
	}
	all[2].Texts = append(all[2].Texts, published(t, "cart", call.Query, amount, "find").Texts...)
	text, err := openapi.Build(all)
	if err = errors.Join(err, openapi.Check(all, nil)); err != nil {
		t.Fatal(err)
	}
	doc := load(t, text)
	if got := doc.Paths.Value("/v1/transactions").Post.OperationID; got != "runTransaction2" {
		t.Errorf("the operation is %s", got)
	}
	if step := doc.Components.Schemas["CartFindStep2"]; step == nil || step.Value.Properties["input"].Ref != "#/components/schemas/CartFindStep2Input" {
		t.Errorf("the step of find, whose input would have the name of find_step's, is %+v", step)
	}
}

func TestStepsGrowWithTheMethodsAlone(t *testing.T) {
	t.Parallel()
	size := func(types int) int {
		var all []openapi.Published
		for i := range types {
			all = append(all, withAllKinds(t, fmt.Sprint("t", 10+i), openapi.Description{Family: openapi.Entity}))
		}
		text, err := openapi.Build(all)
		if err != nil {
			t.Fatal(err)
		}
		return len(text)
	}
	if one, two, nine := size(1), size(2), size(9); nine-one != 8*(two-one) {
		t.Errorf("one type takes %d bytes, two %d and nine %d", one, two, nine)
	}
}
