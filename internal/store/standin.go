package store

import (
	"context"
	"encoding"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/redis/go-redis/v9"
)

// StandIn takes the place of Redis for a worker that is alone in a test. It
// stands below the encoding, so everything but the scripts is the real thing.
type StandIn interface {
	// Script does what the file name.lua does.
	Script(name string, keys, args []string) ([]any, error)
	// Hash returns a copy of a hash.
	Hash(key string) map[string]string
	// AwaitChange returns when the view is past cursor, or done is closed.
	AwaitChange(done <-chan struct{}, view, cursor string)
}

var errNotStoodIn = errors.New("the in-memory store does not have this command")

// Over returns a Store that opens no connection.
func Over(s StandIn, cluster string) *Store {
	c := &standInClient{to: s, keys: keys{cluster}, closed: make(chan struct{}), scripts: map[any]string{
		acquireScript.Hash(): "acquire", changeScript.Hash(): "change", commitScript.Hash(): "commit",
		localScript.Hash(): "local", timedScript.Hash(): "timed",
	}}
	c.Client = redis.NewClient(&redis.Options{
		MaintNotificationsConfig: noMaintenance(),
		Dialer:                   func(context.Context, string, string) (net.Conn, error) { return nil, errNotStoodIn },
	})
	c.AddHook(c)
	return &Store{keys: c.keys, connections: &connections{control: c, data: c}}
}

// standInClient is a client whose hooks answer every command themselves.
type standInClient struct {
	*redis.Client
	to      StandIn
	keys    keys
	scripts map[any]string // names by hash
	closing sync.Once
	closed  chan struct{}
}

func (c *standInClient) Close() (err error) {
	c.closing.Do(func() {
		close(c.closed)
		err = c.Client.Close()
	})
	return err
}

func (*standInClient) DialHook(next redis.DialHook) redis.DialHook { return next }

func (c *standInClient) ProcessHook(redis.ProcessHook) redis.ProcessHook {
	return func(_ context.Context, cmd redis.Cmder) error { return c.answer(cmd) }
}

func (c *standInClient) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(_ context.Context, cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			cmd.SetErr(c.answer(cmd))
		}
		return nil
	}
}

func (c *standInClient) answer(cmd redis.Cmder) error {
	select {
	case <-c.closed:
		return redis.ErrClosed
	default:
	}
	args := cmd.Args()
	switch cmd.Name() {
	case "evalsha":
		words, keys := spell(args[3:]), args[2].(int)
		values, err := c.to.Script(c.scripts[args[1]], words[:keys], words[keys:])
		cmd.(*redis.Cmd).SetVal(values)
		return err
	case "hgetall":
		cmd.(*redis.MapStringStringCmd).SetVal(c.to.Hash(args[1].(string)))
	case "hget":
		cmd.(*redis.StringCmd).SetVal(c.to.Hash(args[1].(string))[args[2].(string)])
	case "xread":
		// There is no stream, so Follow goes on to a snapshot. The wait has no end,
		// since a reader that woke twice a second would make a test's month slow.
		c.to.AwaitChange(c.closed, c.keys.view(), args[len(args)-1].(string))
		return redis.Nil
	default:
		return fmt.Errorf("%s: %w", cmd.Name(), errNotStoodIn)
	}
	return nil
}

// spell writes arguments as Redis would receive them.
func spell(args []any) []string {
	words := make([]string, len(args))
	for i, arg := range args {
		switch arg := arg.(type) {
		case string:
			words[i] = arg
		case []byte:
			words[i] = string(arg)
		case encoding.BinaryMarshaler:
			b, _ := arg.MarshalBinary() // this package's never fail
			words[i] = string(b)
		default:
			words[i] = fmt.Sprint(arg)
		}
	}
	return words
}
