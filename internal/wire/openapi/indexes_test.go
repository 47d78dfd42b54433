package openapi_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/openapi"
)

// withIndex publishes a type that has one index and no method.
func withIndex(t *testing.T, owner, name, shape string, x openapi.Index) openapi.Published {
	t.Helper()
	fault := x.Key.UnmarshalText([]byte(shape))
	text, err := openapi.Description{Family: openapi.Entity, Indexes: map[string]openapi.Index{name: x}}.Encode()
	if err = errors.Join(fault, err); err != nil {
		t.Fatal(err)
	}
	return openapi.Published{Name: owner, Texts: []string{text}}
}

func build(t *testing.T, all ...openapi.Published) *openapi3.T {
	t.Helper()
	text, err := openapi.Build(all)
	if err = errors.Join(err, openapi.Check(all, nil)); err != nil {
		t.Fatal(err)
	}
	return load(t, text)
}

func parametersOf(doc *openapi3.T, path string) string {
	var words []string
	for _, p := range doc.Paths.Value(path).Get.Parameters {
		s := p.Value.Schema.Value
		words = append(words, strings.TrimSuffix(p.Value.Name+":"+s.Type.Slice()[0]+"/"+s.Format, "/"))
	}
	return strings.Join(words, " ")
}

func TestTheParametersOfAnIndex(t *testing.T) {
	t.Parallel()
	const paging = "_order:string _limit:integer _cursor:string"
	doc := build(t,
		withIndex(t, "a", "x", "who:string at:time", openapi.Index{}),
		withIndex(t, "b", "x", "who:string at:time", openapi.Index{ByCaller: true}),
		withIndex(t, "c", "x", "integer", openapi.Index{}),
		withIndex(t, "d", "x", "string", openapi.Index{ByCaller: true}))
	for path, want := range map[string]string{
		"a/x":        "who:string at:string/date-time _from:string _to:string " + paging,
		"b/x/_count": "at:string/date-time _from:string/date-time _to:string/date-time",
		"c/x/_count": "key:integer/int64 _from:integer/int64 _to:integer/int64",
		"d/x":        paging,
	} {
		if got := parametersOf(doc, "/v1/indexes/"+path); got != want {
			t.Errorf("%s has %s, want %s", path, got, want)
		}
	}
}

func TestThePageOfAnIndexIsTyped(t *testing.T) {
	t.Parallel()
	value := json.RawMessage(`{"type":"object","properties":{"cents":{"type":"integer"}}}`)
	page := build(t, withIndex(t, "order", "open", "who:string paid:boolean", openapi.Index{Value: value})).
		Paths.Value("/v1/indexes/order/open").Get.Responses.Status(200).Value.Content.Get("application/json").Schema.Value
	for item, fits := range map[string]bool{
		`"key":{"who":"a","paid":true},"value":{"cents":1}`:   true,
		`"key":{"who":"a","paid":true},"value":{"cents":"1"}`: false,
		`"key":{"who":"a","paid":1},"value":{}`:               false,
		`"key":{"who":"a"},"value":{}`:                        false,
	} {
		var answer any
		if err := json.Unmarshal([]byte(`{"items":[{"id":"1",`+item+`}]}`), &answer); err != nil {
			t.Fatal(err)
		}
		if err := page.VisitJSON(answer); (err == nil) != fits {
			t.Errorf("%s: got %v", item, err)
		}
	}
}

func TestTheLatestVersionOfAnIndexIsDescribed(t *testing.T) {
	t.Parallel()
	p := published(t, "t", call.Command, "", "m")
	for _, version := range []struct {
		number int
		shape  string
	}{{1, "old:string"}, {2, "new:string"}, {2, "earlier:string"}} {
		p.Texts = append(p.Texts, withIndex(t, "t", "x", version.shape, openapi.Index{Version: version.number}).Texts...)
	}
	if got := parametersOf(build(t, p), "/v1/indexes/t/x"); !strings.HasPrefix(got, "new:") {
		t.Errorf("it has %s", got)
	}
}

func TestAnIndexGivesWayToUsersNames(t *testing.T) {
	t.Parallel()
	cart := withIndex(t, "cart", "add_output", "string", openapi.Index{})
	cart.Texts = append(cart.Texts, published(t, "cart", call.Command, `{"type":"object","properties":{"a":{"$ref":"#/$defs/page"}},"$defs":{"page":{"type":"string"}}}`, "add").Texts...)
	doc := build(t, cart, published(t, "cart_query", call.Command, "", "add_output"), published(t, "query", call.Command, "", "index"))
	get := doc.Paths.Value("/v1/indexes/cart/add_output").Get
	page := get.Responses.Status(200).Value.Content.Get("application/json").Schema.Ref
	if get.OperationID != "cart_query_add_output2" || !strings.HasSuffix(page, "/CartAddOutput2Page") || !doc.Components.Schemas["CartAddOutputPage"].Value.Type.Is("string") {
		t.Errorf("the index has the operation %s and the page %s", get.OperationID, page)
	}
	if got := doc.Paths.Value("/v1/indexes/{type}/{index}").Get.OperationID; got != "queryIndex2" {
		t.Errorf("the untyped route is %s", got)
	}
}

func TestAnIndexThatCannotBeTyped(t *testing.T) {
	t.Parallel()
	doc := build(t, withIndex(t, "a", "x", "", openapi.Index{}), withIndex(t, "b", "x", "n:float", openapi.Index{}), withIndex(t, "c", "{x}", "string", openapi.Index{}))
	if got, want := doc.Paths.Len(), load(t, openapi.Base).Paths.Len(); got != want {
		t.Errorf("malformed indexes leave %d paths, want %d", got, want)
	}
	err := openapi.Check([]openapi.Published{withIndex(t, "t", "x", "user_id:string userId:string", openapi.Index{})}, nil)
	if err == nil || !strings.Contains(err.Error(), `index "x" of type "t": "userId" and "user_id"`) {
		t.Errorf("got %v", err)
	}
}
