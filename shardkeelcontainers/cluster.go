// Package shardkeelcontainers starts a Shardkeel cluster for a test, with
// testcontainers-go: a Redis, gateways and workers on a network of their own.
//
// The Docker engine must be on this machine, since ports are published on
// 127.0.0.1 only.
package shardkeelcontainers

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/network"
)

const (
	// startTimeout bounds a start whose context has no deadline.
	startTimeout = 2 * time.Minute
	// engineTimeout bounds the work that goes on after a context has ended.
	engineTimeout = time.Minute
)

// Config describes a cluster. The three images are required.
type Config struct {
	// RedisImage runs Redis 7.0 or later on port 6379, as redis:7 does. Its command
	// is replaced by "redis-server --appendonly yes --appendfsync always".
	RedisImage string
	// GatewayImage runs cmd/gateway.
	GatewayImage string
	// WorkerImage runs the stock worker, or any program that runs an App with
	// settings from the environment.
	WorkerImage string
	// Gateways and Workers are how many to start. Zero means one.
	Gateways, Workers int
	// Env is set in every gateway and worker, by full name. Addresses, the Redis
	// URL and node names are the cluster's to set, and override it. Keys in
	// SHARDKEEL_API_KEYS are accepted beside Cluster.Token.
	Env map[string]string
}

// Cluster is a running cluster. Its methods are for one goroutine at a time.
type Cluster struct {
	// Token is the bearer token of an API key with every scope.
	Token string
	// Network is the name of the Docker network.
	Network string
	Redis   *Node
	// Gateways and Workers list all that were started, ended or not.
	Gateways, Workers []*Node

	cfg     Config
	network *testcontainers.DockerNetwork
	nodes   []*Node // also those that failed to start
}

// Node is one container. Its URLs hold until it is restarted or reconnected.
type Node struct {
	Container testcontainers.Container
	// NodeName is its host name on the network, and a worker's name as a member.
	NodeName string
	// URL is a gateway's public API, or Redis's URL. A worker has none.
	URL string
	// AdminURL serves health and metrics, and on a gateway the admin API.
	AdminURL string
}

// Start starts a cluster, and returns once every gateway sees all the workers
// up and an owner for every shard. If it fails, it removes what it made.
func Start(ctx context.Context, cfg Config) (*Cluster, error) {
	switch {
	case cfg.RedisImage == "" || cfg.GatewayImage == "" || cfg.WorkerImage == "":
		return nil, errors.New("start a cluster: name RedisImage, GatewayImage and WorkerImage")
	case cfg.Gateways < 0 || cfg.Workers < 0:
		return nil, errors.New("start a cluster: Gateways and Workers cannot be negative")
	}
	ctx, cancel := bounded(ctx)
	defer cancel()
	cfg.Env = maps.Clone(cfg.Env)
	c := &Cluster{Token: rand.Text(), cfg: cfg}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start a cluster: %w", err), c.Terminate())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) (err error) {
	// A request given up halfway could make a network whose name nobody knows.
	creating, cancel := context.WithTimeout(context.WithoutCancel(ctx), engineTimeout)
	defer cancel()
	if c.network, err = network.New(creating); err != nil {
		return err
	}
	c.Network = c.network.Name
	if c.Redis, err = c.run(ctx, "redis", c.cfg.RedisImage, nil, redisPort); err != nil {
		return err
	}
	for range max(c.cfg.Gateways, 1) {
		if err := c.runGateway(ctx); err != nil {
			return err
		}
	}
	for range max(c.cfg.Workers, 1) {
		if _, err := c.runWorker(ctx, "", nil); err != nil {
			return err
		}
	}
	return c.await(ctx, c.nodes, c.Gateways, c.Workers)
}

// AddWorker starts another worker, and returns once the running gateways see it
// up and a reachable owner for every shard of its types. Balancing gives it
// shards later. An empty image means Config.WorkerImage, and env overrides
// Config.Env. A worker that fails to come up is removed.
func (c *Cluster) AddWorker(ctx context.Context, image string, env map[string]string) (*Node, error) {
	if c.network == nil {
		return nil, errors.New("add a worker: the cluster is terminated")
	}
	ctx, cancel := bounded(ctx)
	defer cancel()
	before := len(c.Workers)
	w, err := c.runWorker(ctx, image, env)
	if err == nil {
		err = c.await(ctx, []*Node{w}, running(ctx, c.Gateways), []*Node{w})
	}
	if err != nil {
		c.Workers = c.Workers[:before]
		return nil, errors.Join(fmt.Errorf("add a worker: %w", err), remove(c.nodes[len(c.nodes)-1]))
	}
	return w, nil
}

func (c *Cluster) runGateway(ctx context.Context) error {
	keys := "testcontainers:" + c.Token + ":read+write+admin," + c.cfg.Env["SHARDKEEL_API_KEYS"]
	g, err := c.run(ctx, c.nextName("gateway"), c.cfg.GatewayImage, c.environment(nil, map[string]string{
		"SHARDKEEL_HTTP_ADDR": ":" + publicPort,
		"SHARDKEEL_API_KEYS":  strings.TrimSuffix(keys, ","),
	}), publicPort, adminPort)
	if err == nil {
		c.Gateways = append(c.Gateways, g)
	}
	return err
}

func (c *Cluster) runWorker(ctx context.Context, image string, env map[string]string) (*Node, error) {
	name := c.nextName("worker")
	w, err := c.run(ctx, name, cmp.Or(image, c.cfg.WorkerImage), c.environment(env, map[string]string{
		"SHARDKEEL_LINK_ADDR": ":" + linkPort,
		"SHARDKEEL_NODE_NAME": name,
	}), adminPort)
	if err == nil {
		c.Workers = append(c.Workers, w)
	}
	return w, err
}

// nextName never repeats a name, not even that of a node which failed to start.
func (c *Cluster) nextName(kind string) string {
	n := 0
	for _, node := range c.nodes {
		if strings.HasPrefix(node.NodeName, kind) {
			n++
		}
	}
	return fmt.Sprint(kind, "-", n)
}

// environment sets every address, so that a user's image needs no defaults.
func (c *Cluster) environment(given, fixed map[string]string) map[string]string {
	env := map[string]string{}
	maps.Copy(env, c.cfg.Env)
	maps.Copy(env, given)
	maps.Copy(env, fixed)
	env["SHARDKEEL_REDIS_URL"] = "redis://redis:" + redisPort
	env["SHARDKEEL_ADMIN_ADDR"] = ":" + adminPort
	return env
}

func bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, startTimeout)
}
