package images

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

const maxImageBytes = 50_000_000

func TestDockerfilesAgree(t *testing.T) {
	stages := func(path string) string {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		_, rest, ok := strings.Cut(string(content), " AS base\n")
		if !ok {
			t.Fatalf("%s has no stage named base", path)
		}
		return regexp.MustCompile(`(?m)^COPY .*$`).ReplaceAllString(rest, "COPY")
	}
	if source, prebuilt := stages("../../Dockerfile"), stages("../../Dockerfile.prebuilt"); source != prebuilt {
		t.Errorf("Dockerfile has\n%s\nand Dockerfile.prebuilt has\n%s", source, prebuilt)
	}
}

func TestPrebuilt(t *testing.T) {
	Require(t)
	set := Build(t)
	checkImage(t, set.Gateway, "gateway")
	checkImage(t, set.Worker, "worker")
	checkImage(t, set.CLI, "shardkeel")
	if got := docker(t, "run", "--rm", "--network=none", set.Redis, "redis-cli", "--version"); !strings.HasPrefix(got, "redis-cli ") {
		t.Errorf("redis-cli --version printed %q", got)
	}
}

// checkImage asks that an image be small, and run its program as a user other than root.
func checkImage(t *testing.T, image, program string) {
	t.Helper()
	size, user, _ := strings.Cut(docker(t, "image", "inspect", "-f", "{{.Size}} {{.Config.User}}", image), " ")
	t.Logf("%s: %s bytes", image, size)
	if n, err := strconv.Atoi(size); err != nil || n >= maxImageBytes {
		t.Errorf("%s has %s bytes, want fewer than %d", image, size, maxImageBytes)
	}
	if user != "65532:65532" {
		t.Errorf("%s runs as %q", image, user)
	}
	if got := docker(t, "run", "--rm", "--network=none", image, "--version"); !strings.HasPrefix(got, program+" ") {
		t.Errorf("%s --version printed %q", image, got)
	}
}

func docker(t *testing.T, args ...string) string {
	t.Helper()
	out, err := output(nil, "docker", args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}
