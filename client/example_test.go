package client_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/shardkeel/shardkeel/client"
)

func Example() {
	c, err := client.NewClientWithResponses("http://127.0.0.1:8080", client.WithToken(os.Getenv("SHARDKEEL_TOKEN")))
	if err != nil {
		log.Fatal(err)
	}
	resp, err := c.RunCommandWithResponse(context.Background(), "counter", "a", "add", nil, client.Value(`{"by":2}`))
	if err != nil {
		log.Fatal("no answer, so the command may have been applied: ", err)
	}
	if resp.JSON200 == nil {
		var problem client.Problem
		if err := json.Unmarshal(resp.Body, &problem); err != nil {
			log.Fatal("not a gateway's answer: ", resp.Status())
		}
		log.Fatalf("%s (%s): %s", problem.Code, problem.Outcome, problem.Detail)
	}
	var counter struct{ Value int64 }
	if err := json.Unmarshal(*resp.JSON200, &counter); err != nil {
		log.Fatal(err)
	}
	fmt.Println(counter.Value)
}

func ExampleWatch() {
	c, err := client.NewClient("http://127.0.0.1:8080")
	if err != nil {
		log.Fatal(err)
	}
	for event, err := range client.Watch(context.Background(), c, "counter", "a", "") {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(event.Name, string(event.Data))
	}
}
