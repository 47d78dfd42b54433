package compose

import (
	"flag"
	"testing"

	"github.com/shardkeel/shardkeel/tests/images"
)

var fromSource = flag.Bool("source", false, "also build the images from source, which takes minutes")

// TestFromSource is a newcomer's one command, but for the two images that it would pull.
func TestFromSource(t *testing.T) {
	if !*fromSource {
		t.Skip("it compiles everything with an empty cache; give -source to run it")
	}
	images.Require(t)
	goImage := images.Go(t)
	s := newStack(t, "GO_IMAGE="+goImage, "REDIS_IMAGE="+images.Build(t).Redis)
	stage, gateway, worker, cli := s.project+"-build", s.project+"-gateway", s.project+"-worker", s.project+"-cli"
	s.env = append(s.env, "GATEWAY_IMAGE="+gateway, "WORKER_IMAGE="+worker)
	t.Cleanup(func() {
		s.compose("down")
		// A failed build leaves some of them unmade.
		_, _ = s.try("docker", "rmi", gateway, worker, cli, stage)
	})
	// The build stage gets a name only so that it can be removed.
	for _, image := range [][2]string{{"build", stage}, {"cli", cli}} {
		s.docker("build", "--force-rm", "--build-arg", "GO_IMAGE="+goImage, "--target", image[0], "-t", image[1], "..")
	}
	s.compose("up", "-d")
	s.up(3)
	for _, image := range []string{gateway, worker, cli} {
		s.wantSmall(image)
	}
	s.docker("run", "--rm", "--network=none", cli, "--version")
	s.public("gateway-1").Command("counter", "a", "add", `{"by":2}`).WantBody(t, `{"value":2}`)
}
