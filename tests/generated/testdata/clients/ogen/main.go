// Command ogen calls a gateway through the client that ogen writes beside it.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"math"
	"os"
	"time"
)

const big = 1<<62 + 1 // a float would round it

func must[T any](v T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return v
}

type token struct{}

func (token) Bearer(context.Context, OperationName) (Bearer, error) {
	return Bearer{Token: "unused"}, nil
}

func main() {
	ctx, id := context.Background(), "ogen é/1"
	c := must(NewClient(os.Args[1], token{}))

	in := &CartAddLineInput{Sku: "a", Cents: big, Stock: NewOptInt64(math.MaxInt64), Photo: NewOptNilByte([]byte{255}), Gift: &CartAddLineInputLine{Sku: "b", Note: NewOptNilString("for you")}}
	keyed := CartAddLineParams{ID: id, IdempotencyKey: NewOptString("k")}
	line := must(c.CartAddLine(ctx, in, keyed)).(*CartAddLineOutputHeaders).Response
	fmt.Println("command", line.Cents, line.Photo, line.Gift.Note.Value, line.Gift.Gift == nil)
	fmt.Println("unsigned", line.Stock.Value, line.Maker.Null)
	fmt.Println("replay", must(c.CartAddLine(ctx, in, keyed)).(*CartAddLineOutputHeaders).IdempotentReplayed.Value)
	fmt.Println("rejection", must(c.CartAddLine(ctx, &CartAddLineInput{Cents: -1}, CartAddLineParams{ID: id})).(*RejectedStatusCodeWithHeaders).Response.Code)
	fmt.Println("query", len(must(c.CartFind(ctx, CartFindParams{PathID: id, Sku: []string{"z", "a"}, Min: NewOptInt64(big)})).(*CartFindOutputHeaders).Response))
	fmt.Println("view", must(c.CartView(ctx, CartViewParams{ID: id})).(*CartViewOutputHeaders).Response.Lines[0].Sku)

	filter := CartQueryLinesParams{
		Order: NewOptString(id), From: NewOptInt64(big), At: NewOptDateTime(time.Unix(1e9, 0).In(time.FixedZone("", 3600))),
		OrderQuery: NewOptIndexOrder(IndexOrderDesc), Limit: NewOptInt(1),
	}
	page := must(c.CartQueryLines(ctx, filter)).(*CartLinesPageHeaders).Response
	item := page.Items[0]
	fmt.Println("index", item.ID == id, item.Key.From, item.Key.At.Unix(), item.Key.Paid, item.Value.Sku)
	filter.Cursor = page.Cursor
	page = must(c.CartQueryLines(ctx, filter)).(*CartLinesPageHeaders).Response
	fmt.Println("next", page.Items[0].Key.Paid, !page.Cursor.Set)
	fmt.Println("count", must(c.CartCountLines(ctx, CartCountLinesParams{Order: NewOptString(id), FromQuery: NewOptString("1")})).(*IndexCountHeaders).Response.Count)
	fmt.Println("only an index", len(must(c.ShelfQuerySizes(ctx, ShelfQuerySizesParams{From: NewOptInt64(-1)})).(*ShelfSizesPageHeaders).Response.Items))

	_, deleted := must(c.CartDelete(ctx, CartDeleteParams{ID: id})).(*CartDeleteNoContent)
	fmt.Println("delete", deleted)
	fmt.Println("absent", must(c.CartView(ctx, CartViewParams{ID: id})).(*CartViewNotFound).Code)
	message := must(c.CounterAdd(ctx, OptCounterAddInput{}, CounterAddParams{ID: id, Prefer: NewOptString("respond-async")})).(*AcceptedHeaders).Response.MessageID
	status := must(c.CounterGetMessage(ctx, CounterGetMessageParams{ID: id, MessageID: message, Prefer: NewOptString("wait=10")})).(*CounterCommandStatusHeaders).Response
	fmt.Println("async", status.Status, status.Result.Value.Value)
	fmt.Println("cancel", must(c.CounterCancelMessage(ctx, CounterCancelMessageParams{ID: id, MessageID: message})).(*CounterCancelMessageConflict).Code)
	fmt.Println("any", string(must(c.DocumentPut(ctx, []byte(`[0.10]`), DocumentPutParams{ID: id})).(*DocumentPutOutputHeaders).Response))
	fmt.Println("singleton", must(c.SequenceNext(ctx, &SequenceNextInput{}, SequenceNextParams{})).(*SequenceNextOutputHeaders).Response.Value > 0)
	fmt.Println("service", string(must(c.EchoSay(ctx, []byte(`"hi"`), EchoSayParams{})).(*EchoSayOutput).Input))

	step := func(method string, input any) UntypedStep {
		return UntypedStep{Type: NewOptString("cart"), ID: NewOptString(id), Method: method, Input: must(json.Marshal(input))}
	}
	steps := []UntypedStep{step("add_line", in), step("find", map[string]any{"sku": []string{"a"}})}
	results := must(c.RunTransaction(ctx, &Transaction{Steps: steps}, RunTransactionParams{})).(*TransactionResultsHeaders).Response.Results
	var found CartFindOutput
	must(0, found.UnmarshalJSON(results[1].Result))
	fmt.Println("transaction", found[0].Cents, len(found), results[0].Version.Set)
	steps[1] = step("add_line", &CartAddLineInput{Cents: -1})
	problem := must(c.RunTransaction(ctx, &Transaction{Steps: steps}, RunTransactionParams{})).(*RejectedStatusCodeWithHeaders).Response
	fmt.Println("step", problem.Step.Value, problem.Code)

	wait, bought := NewOptString("wait=30"), CartRunInput{Sku: "a", Cents: big}
	fmt.Println("start", !must(c.CartStartRun(ctx, &bought, CartStartRunParams{ID: id})).(*CartStartRunAcceptedHeaders).Response.EndedAt.Set)
	run := must(c.CartSignalApprove(ctx, &CartSignalApproveInput{Name: "ann"}, CartSignalApproveParams{ID: id, Prefer: wait})).(*CartStartRunOKHeaders).Response
	fmt.Println("signal", run.Status, run.Result.Value.Cents, run.Result.Value.Maker.Value.Name)
	fmt.Println("run", must(c.CartGetRun(ctx, CartGetRunParams{ID: id})).(*CartRunStatusHeaders).Response.Status)
	fmt.Println("late", must(c.CartCancelRun(ctx, CartCancelRunParams{ID: id})).(*RunConflictHeaders).Response.Code)
	both := &CartSignalApproveWithStart{Start: bought, Signal: CartSignalApproveInput{Name: "bob"}}
	run = must(c.CartSignalApproveOrStart(ctx, both, CartSignalApproveOrStartParams{ID: id + "2", Prefer: wait})).(*CartStartRunOKHeaders).Response
	fmt.Println("both", run.Result.Value.Maker.Value.Name)
	null := must(c.AnythingStartRun(ctx, []byte(`[1]`), AnythingStartRunParams{ID: id, Prefer: wait})).(*AnythingStartRunOKHeaders).Response
	_, has := null.Result.Get()
	fmt.Println("null result", null.Status, !has)
}
