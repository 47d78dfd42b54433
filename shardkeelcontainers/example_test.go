package shardkeelcontainers_test

import (
	"context"
	"fmt"
	"net/http"

	"github.com/shardkeel/shardkeel/shardkeelcontainers"
)

func Example() {
	ctx := context.Background()
	cluster, err := shardkeelcontainers.Start(ctx, shardkeelcontainers.Config{
		RedisImage:   "redis:7",
		GatewayImage: "my-gateway",
		WorkerImage:  "my-worker",
		Workers:      3,
		Env:          map[string]string{"SHARDKEEL_SHARDS": "12"},
	})
	if err != nil {
		panic(err)
	}
	defer func() { _ = cluster.Terminate() }()

	// The others take over its shards.
	if err := cluster.Workers[0].Container.Stop(ctx, nil); err != nil {
		panic(err)
	}

	req, err := http.NewRequestWithContext(ctx, http.MethodPost, cluster.Gateways[0].URL+"/v1/entities/counter/a/add", nil)
	if err != nil {
		panic(err)
	}
	req.Header.Set("Authorization", "Bearer "+cluster.Token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		panic(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status)
}
