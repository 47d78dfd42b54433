package remote

import (
	"context"
	"errors"
	"regexp"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/apitest"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestDevHostsThePythonBank(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	_, address := startBank(t)
	c := harness.New(t, redistest.Start(t), settings(address)...)
	spec := c.Spec("dev", "github.com/shardkeel/shardkeel/cmd/shardkeel").AsGateway()
	spec.Args, spec.Dir = []string{"dev"}, t.TempDir()
	dev := harness.Start(t, spec)
	var api []string
	harness.Eventually(t, "the banner", func(context.Context) error {
		if api = regexp.MustCompile(`API +(http://\S+)\n`).FindStringSubmatch(dev.Output()); api == nil {
			return errors.New("it is not printed")
		}
		return nil
	})
	harness.NewClient(t, api[1], apitest.Public).Command("account", "ann", "deposit", `{"amount":100}`).WantBody(t, `{"balance":100,"pending":0}`)
	if code := dev.Term(); code != 0 {
		t.Errorf("dev exited with %d", code)
	}
}
