package redis

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

//go:embed commands.lua
var commandsSource string

var commandsScript = redis.NewScript(commandsSource)

// DeniedOn returns the commands that a master denies the Redis user, as they would be added to its ACL rule.
// It leaves lexCommands to CheckCommands. It fails where its script does not run.
func (s *Store) DeniedOn(ctx context.Context, m Master) (string, error) {
	_, keys := s.markPlaces(m.Address)
	if len(keys) == 0 {
		return "", nil
	}
	denied, err := commandsScript.Run(ctx, via(s).data, keys[:1]).StringSlice()
	for i := range denied {
		denied[i] = "+" + denied[i]
	}
	return strings.Join(denied, " "), err
}

// ErrDenied says that the Redis user lacks a command which an ACL rule for release 1 does not have.
var ErrDenied = errors.New("the Redis user may not read a sorted set in the order of its text")

// lexCommands are those commands.
var lexCommands = []string{"zrangebylex", "zrevrangebylex", "zlexcount"}

// CheckCommands fails with ErrDenied if any master denies one of those. It ignores
// a master that does not answer, which Health reports.
func (s *Store) CheckCommands(ctx context.Context) error {
	if err := s.tryCommands(ctx); errors.Is(err, ErrDenied) {
		return err
	}
	return nil
}

// tryCommands is CheckCommands, but also fails if a master does not answer.
func (s *Store) tryCommands(ctx context.Context) error {
	var mu sync.Mutex
	var denial error
	try := func(ctx context.Context, server *redis.Client) error {
		var lacking string
		for _, command := range lexCommands {
			// Redis checks the user before the slot, so a master that lacks this key answers too.
			switch err := server.Do(ctx, command, queueKey(s.ShardKey("control", 0)), "-", "+").Err(); {
			case hidden(err) && strings.Contains(strings.ToLower(err.Error()), command):
				lacking += " +" + command
			case err != nil && !elsewhere(err):
				return err
			}
		}
		if lacking != "" {
			mu.Lock()
			defer mu.Unlock()
			denial = fmt.Errorf("%w; add%s to its ACL rule on every Redis server", ErrDenied, lacking)
		}
		return nil
	}
	var err error
	if cluster, ok := via(s).data.(*redis.ClusterClient); ok {
		err = cluster.ForEachMaster(ctx, try)
	} else {
		err = try(ctx, via(s).data.(*redis.Client))
	}
	return cmp.Or(denial, err)
}
