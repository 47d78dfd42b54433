package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/cluster"
	"github.com/asynkron/protoactor-go/cluster/clusterproviders/automanaged"
	"github.com/asynkron/protoactor-go/cluster/identitylookup/disthash"
	"github.com/asynkron/protoactor-go/remote"
	"github.com/redis/go-redis/v9"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	kind = "counter"
	// The namespace is new, so a fixed port is free.
	discoveryPort = 6330
	joinTimeout   = 20 * time.Second
)

// requireIsolation exists because the automanaged provider listens on all
// interfaces, and has no setting against that.
func requireIsolation() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return fmt.Errorf("list the network interfaces: %w", err)
	}
	for _, i := range interfaces {
		// Some kernels put tunnel devices, which are down, into every namespace.
		if i.Flags&net.FlagLoopback == 0 && i.Flags&net.FlagUp != 0 {
			return fmt.Errorf("the Proto.Actor peer would listen on %s; it needs a network namespace with only loopback, "+
				"which \"go run ./bench -peers\" makes", i.Name)
		}
	}
	return nil
}

func newCluster(options ...cluster.ConfigOption) (*cluster.Cluster, error) {
	if err := requireIsolation(); err != nil {
		return nil, err
	}
	system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	}))
	provider := automanaged.NewWithConfig(time.Second, discoveryPort, fmt.Sprint("127.0.0.1:", discoveryPort))
	return cluster.New(system, cluster.Configure("peers", provider, disthash.New(), remote.Configure("127.0.0.1", 0), options...)), nil
}

// startMember hosts the counters, as a worker does.
func startMember(client *redis.Client) error {
	props := actor.PropsFromProducer(func() actor.Actor { return &grain{client: client} })
	c, err := newCluster(cluster.WithKinds(cluster.NewKind(kind, props)))
	if err == nil {
		c.StartMember()
	}
	return err
}

// grain is one counter. Protobuf's own types spare it generated code: an
// Int64Value adds and an Empty reads, and the answer is an Int64Value, or a
// StringValue with an error.
type grain struct {
	client *redis.Client
	key    string
	value  int64
	loaded bool
}

// Receive implements actor.Actor.
func (g *grain) Receive(c actor.Context) {
	var err error
	switch message := c.Message().(type) {
	case *cluster.ClusterInit:
		g.key = "actor:" + message.Identity.Identity
		return
	case *wrapperspb.Int64Value:
		err = g.add(message.GetValue())
	case *emptypb.Empty:
		err = g.load()
	default:
		return
	}
	if err != nil {
		c.Respond(wrapperspb.String(err.Error()))
		return
	}
	c.Respond(wrapperspb.Int64(g.value))
}

func (g *grain) load() (err error) {
	if !g.loaded {
		g.value, err = stored(g.client.Get(context.Background(), g.key))
		g.loaded = err == nil
	}
	return err
}

// add has no fence: nothing stops a second activation from overwriting it.
func (g *grain) add(by int64) error {
	if err := g.load(); err != nil {
		return err
	}
	g.value += by
	err := g.client.Set(context.Background(), g.key, g.value, 0).Err()
	g.loaded = err == nil
	return err
}

// front is a client of the cluster, as a gateway is.
type front struct{ cluster *cluster.Cluster }

// startFront returns once the member answers.
func startFront() (front, error) {
	c, err := newCluster()
	if err != nil {
		return front{}, err
	}
	c.StartClient()
	f := front{c}
	for deadline := time.Now().Add(joinTimeout); ; time.Sleep(100 * time.Millisecond) {
		if _, err := f.get(context.Background(), "0"); err == nil || time.Now().After(deadline) {
			return f, err
		}
	}
}

func (f front) add(_ context.Context, id string, by int64) (int64, error) {
	return f.ask(id, wrapperspb.Int64(by))
}

func (f front) get(_ context.Context, id string) (int64, error) { return f.ask(id, &emptypb.Empty{}) }

func (f front) ask(id string, message proto.Message) (int64, error) {
	reply, err := f.cluster.Request(id, kind, message)
	if err != nil {
		return 0, fmt.Errorf("ask counter %s: %w", id, err)
	}
	value, ok := reply.(*wrapperspb.Int64Value)
	if !ok {
		return 0, fmt.Errorf("counter %s answered %v", id, reply)
	}
	return value.GetValue(), nil
}
