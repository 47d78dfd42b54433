package scaffold

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	sdkModule = "github.com/shardkeel/shardkeel"
	goVersion = "1.26.0"
)

type module struct{ Path, Version string }

// goMod is part of what "go mod edit -json" prints.
type goMod struct {
	Module  module
	Go      string
	Require []module
}

// moduleFiles returns go.mod and, for a checkout, go.sum. These repeat the
// checkout's requirements and sums, so the project builds with no network
// wherever the checkout does. "go mod tidy" would need more than that.
func moduleFiles(ctx context.Context, o Options) (map[string][]byte, error) {
	const head = "module %s\n\ngo %s\n"
	if o.SDK == "" {
		mod := fmt.Appendf(nil, head, o.Module, goVersion)
		if o.Version != "" && o.Version != "0.0.0" && !strings.Contains(o.Version, "+") {
			mod = fmt.Appendf(mod, "\nrequire %s v%s\n", sdkModule, o.Version)
		}
		return map[string][]byte{"go.mod": mod}, nil
	}
	dir, err := filepath.Abs(o.SDK)
	if err != nil {
		return nil, err
	}
	sums, err := os.ReadFile(filepath.Join(dir, "go.sum"))
	if err != nil {
		return nil, fmt.Errorf("--sdk must name a checkout of Shardkeel: %w", err)
	}
	sdk, err := readGoMod(ctx, filepath.Join(dir, "go.mod"))
	if err != nil {
		return nil, err
	}
	if sdk.Module.Path != sdkModule {
		return nil, fmt.Errorf("--sdk must name a checkout of Shardkeel, and %s holds %s", dir, sdk.Module.Path)
	}
	mod := fmt.Appendf(nil, head, o.Module, sdk.Go)
	mod = fmt.Appendf(mod, "\nrequire %[1]s v0.0.0\n\nreplace %[1]s => %[2]q\n\nrequire (\n", sdkModule, dir)
	for _, m := range sdk.Require {
		mod = fmt.Appendf(mod, "\t%s %s // indirect\n", m.Path, m.Version)
	}
	return map[string][]byte{"go.mod": append(mod, ")\n"...), "go.sum": sums}, nil
}

func readGoMod(ctx context.Context, path string) (mod goMod, err error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "go", "mod", "edit", "-json", path)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return mod, fmt.Errorf("%w; install Go %s or later", err, goVersion)
	} else if err != nil {
		return mod, fmt.Errorf("read %s: %w: %s", path, err, strings.TrimSpace(stderr.String()))
	}
	err = json.Unmarshal(out, &mod)
	return mod, err
}
