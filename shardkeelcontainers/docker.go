package shardkeelcontainers

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/moby/moby/api/types/container"
	mobynet "github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/network"
)

const (
	redisPort  = "6379"
	publicPort = "8080"
	adminPort  = "8081"
	linkPort   = "7070"

	loopback = "127.0.0.1"
	// clusterLabel has the network's name as its value.
	clusterLabel = "shardkeel.cluster"
)

// run starts a container. It needs at least one port: given none, testcontainers
// publishes all that the image exposes, on every interface.
func (c *Cluster) run(ctx context.Context, name, image string, env map[string]string, ports ...string) (*Node, error) {
	n := &Node{NodeName: name}
	c.nodes = append(c.nodes, n)
	bindings := mobynet.PortMap{}
	for _, port := range ports {
		bindings[mobynet.MustParsePort(port)] = []mobynet.PortBinding{{HostIP: netip.MustParseAddr(loopback), HostPort: "0"}}
	}
	options := []testcontainers.ContainerCustomizer{
		network.WithNetwork([]string{name}, c.network),
		testcontainers.WithEnv(env),
		testcontainers.WithLabels(map[string]string{clusterLabel: c.Network}),
		testcontainers.WithExposedPorts(ports...),
		testcontainers.WithHostConfigModifier(func(host *container.HostConfig) { host.PortBindings = bindings }),
	}
	if slices.Contains(ports, redisPort) {
		options = append(options, testcontainers.WithCmd("redis-server", "--appendonly", "yes", "--appendfsync", "always"))
	}
	made, err := testcontainers.Run(ctx, image, options...)
	if made != nil {
		n.Container = made
	}
	if err != nil {
		return nil, fmt.Errorf("run %s from %s: %w", name, image, err)
	}
	for _, port := range ports {
		if err := poll(ctx, []*Node{n}, func() error { return n.findURL(ctx, port) }); err != nil {
			return nil, err
		}
	}
	return n, nil
}

func (n *Node) findURL(ctx context.Context, port string) error {
	mapped, err := n.Container.MappedPort(ctx, port)
	if err != nil {
		return fmt.Errorf("find port %s of %s: %w", port, n.NodeName, err)
	}
	switch address := loopback + ":" + mapped.Port(); port {
	case redisPort:
		n.URL = "redis://" + address
	case publicPort:
		n.URL = "http://" + address
	case adminPort:
		n.AdminURL = "http://" + address
	}
	return nil
}

// running leaves out the nodes that a test has stopped, paused or removed.
func running(ctx context.Context, nodes []*Node) (left []*Node) {
	for _, n := range nodes {
		if state, err := n.Container.State(ctx); err == nil && state.Running && !state.Paused {
			left = append(left, n)
		}
	}
	return left
}

// Terminate kills and removes the cluster's containers, in whatever state, with
// their volumes and the network. It takes no context because a test's has ended
// by the time of its clean-up. A second call does nothing.
func (c *Cluster) Terminate() error {
	if c == nil || c.network == nil {
		return nil
	}
	errs := make([]error, len(c.nodes))
	var wg sync.WaitGroup
	for i, n := range c.nodes {
		wg.Go(func() { errs[i] = remove(n) })
	}
	wg.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), engineTimeout)
	defer cancel()
	errs = append(errs, c.removeStrays(ctx))
	if err := c.network.Remove(ctx); err != nil {
		errs = append(errs, fmt.Errorf("remove network %s: %w", c.Network, err))
	} else {
		c.network = nil
	}
	return errors.Join(errs...)
}

func remove(n *Node) error {
	ctx, cancel := context.WithTimeout(context.Background(), engineTimeout)
	defer cancel()
	if n.Container == nil {
		return nil
	}
	// It fails for a container that is gone already, so only what is left counts.
	err := n.Container.Terminate(ctx, testcontainers.StopTimeout(0))
	if _, gone := n.Container.State(ctx); err != nil && gone == nil {
		return fmt.Errorf("remove %s: %w", n.NodeName, err)
	}
	return nil
}

// removeStrays removes a container whose creation was cut short, which leaves no handle.
func (c *Cluster) removeStrays(ctx context.Context) error {
	docker, err := testcontainers.NewDockerClientWithOpts(ctx)
	if err != nil {
		return err
	}
	defer docker.Close()
	strays, err := docker.ContainerList(ctx, client.ContainerListOptions{
		All: true, Filters: client.Filters{}.Add("label", clusterLabel+"="+c.Network),
	})
	errs := []error{err}
	for _, stray := range strays.Items {
		_, err := docker.ContainerRemove(ctx, stray.ID, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
