// Command oapi calls a gateway through the client that oapi-codegen writes beside it.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"math"
	"os"
	"strings"
	"time"
)

const big = 1<<62 + 1 // a float would round it

func must[T any](v T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return v
}

func main() {
	ctx, id := context.Background(), "oapi é/1"
	c := must(NewClientWithResponses(os.Args[1]))

	in := CartAddLineInput{Sku: "a", Cents: big, Stock: new(uint64(math.MaxInt64)), Photo: &[]byte{255}, Gift: &CartAddLineInputLine{Sku: "b", Note: new("for you")}}
	keyed := &CartAddLineParams{IdempotencyKey: new("k")}
	line := must(c.CartAddLineWithResponse(ctx, id, keyed, in)).JSON200
	fmt.Println("command", line.Cents, *line.Photo, *line.Gift.Note, line.Gift.Gift == nil)
	fmt.Println("unsigned", *line.Stock, line.Maker == nil)
	fmt.Println("replay", must(c.CartAddLineWithResponse(ctx, id, keyed, in)).HTTPResponse.Header.Get("Idempotent-Replayed"))
	fmt.Println("rejection", must(c.CartAddLineWithResponse(ctx, id, nil, CartAddLineInput{Cents: -1})).ApplicationproblemJSON4XX.Code)
	fmt.Println("query", len(*must(c.CartFindWithResponse(ctx, id, &CartFindParams{Sku: []string{"z", "a"}, Min: new(int64(big))})).JSON200))
	fmt.Println("view", must(c.CartViewWithResponse(ctx, id, nil)).JSON200.Lines[0].Sku)

	filter := &CartQueryLinesParams{Order: &id, From: new(int64(big)), At: new(time.Unix(1e9, 0).In(time.FixedZone("", 3600))), OrderQuery: new(Desc), Limit: new(1)}
	page := must(c.CartQueryLinesWithResponse(ctx, filter)).JSON200
	item := page.Items[0]
	fmt.Println("index", item.Id == id, item.Key.From, item.Key.At.Unix(), item.Key.Paid, item.Value.Sku)
	filter.Cursor = page.Cursor
	page = must(c.CartQueryLinesWithResponse(ctx, filter)).JSON200
	fmt.Println("next", page.Items[0].Key.Paid, page.Cursor == nil)
	fmt.Println("count", must(c.CartCountLinesWithResponse(ctx, &CartCountLinesParams{Order: &id, FromQuery: new("1")})).JSON200.Count)
	fmt.Println("only an index", len(must(c.ShelfQuerySizesWithResponse(ctx, &ShelfQuerySizesParams{From: new(int64(-1))})).JSON200.Items))

	stream := must(c.CartEvents(ctx, id, nil))
	for lines := bufio.NewScanner(stream.Body); lines.Scan(); {
		if name, ok := strings.CutPrefix(lines.Text(), "event: "); ok {
			fmt.Println("events", name)
			break
		}
	}
	stream.Body.Close()

	fmt.Println("delete", must(c.CartDeleteWithResponse(ctx, id, nil)).StatusCode() == 204)
	fmt.Println("absent", must(c.CartViewWithResponse(ctx, id, nil)).ApplicationproblemJSON404.Code)
	message := must(c.CounterAddWithResponse(ctx, id, &CounterAddParams{Prefer: new("respond-async")}, CounterAddInput{})).JSON202.MessageId
	status := must(c.CounterGetMessageWithResponse(ctx, id, message, &CounterGetMessageParams{Prefer: new("wait=10")})).JSON200
	fmt.Println("async", status.Status, status.Result.Value)
	fmt.Println("cancel", must(c.CounterCancelMessageWithResponse(ctx, id, message)).ApplicationproblemJSON409.Code)
	fmt.Println("any", string(*must(c.DocumentPutWithResponse(ctx, id, nil, []byte(`[0.10]`))).JSON200))
	fmt.Println("singleton", must(c.SequenceNextWithResponse(ctx, nil, SequenceNextInput{})).JSON200.Value > 0)
	fmt.Println("service", string(must(c.EchoSayWithResponse(ctx, nil, []byte(`"hi"`))).JSON200.Input))

	steps := make([]TransactionStep, 2)
	must(0, steps[0].FromCartAddLineStep(CartAddLineStep{Type: CartAddLineStepTypeValue, Id: id, Method: CartAddLineStepMethodValue, Input: in}))
	must(0, steps[1].FromCartFindStep(CartFindStep{Type: "cart", Id: id, Method: "find", Input: CartFindStepInput{Sku: []string{"a"}}}))
	results := must(c.RunTransactionWithResponse(ctx, nil, Transaction{Steps: steps})).JSON200.Results
	var found []CartAddLineOutput
	must(0, json.Unmarshal(results[1].Result, &found))
	fmt.Println("transaction", found[0].Cents, len(found), results[0].Version != nil)
	must(0, steps[1].FromCartAddLineStep(CartAddLineStep{Type: "cart", Id: id, Method: "add_line", Input: CartAddLineInput{Cents: -1}}))
	problem := must(c.RunTransactionWithResponse(ctx, nil, Transaction{Steps: steps})).ApplicationproblemJSON4XX
	fmt.Println("step", *problem.Step, problem.Code)

	wait, bought := new("wait=30"), CartRunInput{Sku: "a", Cents: big}
	fmt.Println("start", must(c.CartStartRunWithResponse(ctx, id, nil, bought)).JSON202.EndedAt == nil)
	run := must(c.CartSignalApproveWithResponse(ctx, id, &CartSignalApproveParams{Prefer: wait}, CartSignalApproveInput{Name: "ann"})).JSON200
	fmt.Println("signal", run.Status, run.Result.Cents, run.Result.Maker.Name)
	fmt.Println("run", must(c.CartGetRunWithResponse(ctx, id, nil)).JSON200.Status)
	fmt.Println("late", must(c.CartCancelRunWithResponse(ctx, id, nil)).ApplicationproblemJSON409.Code)
	both := CartSignalApproveWithStart{Start: bought, Signal: CartSignalApproveInput{Name: "bob"}}
	fmt.Println("both", must(c.CartSignalApproveOrStartWithResponse(ctx, id+"2", &CartSignalApproveOrStartParams{Prefer: wait}, both)).JSON200.Result.Maker.Name)
	null := must(c.AnythingStartRunWithResponse(ctx, id, &AnythingStartRunParams{Prefer: wait}, []byte(`[1]`))).JSON200
	fmt.Println("null result", null.Status, null.Result == nil)
}
