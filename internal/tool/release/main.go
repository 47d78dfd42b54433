// Command release builds the release archives. Run it at the root of a git checkout:
//
//	go run ./internal/tool/release
//
// The version is the one that the go command stamps from the commit's tag, so an
// archive and "go install" agree on it.
package main

import (
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const allTargets = "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64,windows/arm64"

func main() {
	out := flag.String("out", "dist", "the `directory` for the archives and SHA256SUMS")
	targets := flag.String("targets", allTargets, "a `list` of the systems to build for")
	trimpath := flag.Bool("trimpath", true, "keep this machine's paths out of the programs; false shares the cache of ordinary builds")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := release(*out, strings.Split(*targets, ","), *trimpath); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func release(out string, targets []string, trimpath bool) error {
	for _, target := range targets {
		if !slices.Contains(strings.Split(allTargets, ","), target) {
			return fmt.Errorf("unknown target %q; choose from %s", target, allTargets)
		}
	}
	// Every archive is made before any is written, because a new file in the
	// checkout would mark the later ones' version as dirty.
	files := map[string][]byte{}
	var sums []byte
	for _, target := range targets {
		fmt.Println("building", target)
		name, archive, err := build(target, trimpath)
		if err != nil {
			return fmt.Errorf("build %s: %w", target, err)
		}
		files[name] = archive
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	files["SHA256SUMS"] = sums
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(out, name), content, 0o644); err != nil {
			return err
		}
	}
	_, err := os.Stdout.Write(sums)
	return err
}

// build returns the name and the content of one target's archive.
func build(target string, trimpath bool) (name string, archive []byte, err error) {
	licence, err := os.ReadFile("LICENSE")
	if err != nil {
		return "", nil, fmt.Errorf("%w; run this at the root of the checkout", err)
	}
	dir, err := os.MkdirTemp("", "shardkeel-release-")
	if err != nil {
		return "", nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	goos, goarch, _ := strings.Cut(target, "/")
	cmd := exec.Command("go", "build", fmt.Sprint("-trimpath=", trimpath), "-buildvcs=true", "-tags=grpcnotrace", "-ldflags=-s -w",
		"-o", dir, "./cmd/gateway", "./cmd/worker", "./cmd/shardkeel")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch)
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return "", nil, err
	}
	programs, err := os.ReadDir(dir)
	if err != nil {
		return "", nil, err
	}
	info, err := buildinfo.ReadFile(filepath.Join(dir, programs[0].Name()))
	if err != nil {
		return "", nil, err
	}
	version, stamped := strings.CutPrefix(info.Main.Version, "v")
	if !stamped {
		return "", nil, errors.New("the programs got no version; build in a git clone")
	}
	name = fmt.Sprintf("shardkeel_%s_%s_%s", version, goos, goarch)
	entries := []entry{{name + "/LICENSE", 0o644, licence}}
	for _, program := range programs {
		content, err := os.ReadFile(filepath.Join(dir, program.Name()))
		if err != nil {
			return "", nil, err
		}
		entries = append(entries, entry{name + "/" + program.Name(), 0o755, content})
	}
	if goos == "windows" {
		archive, err = packZip(entries)
		return name + ".zip", archive, err
	}
	archive, err = packTar(entries)
	return name + ".tar.gz", archive, err
}
