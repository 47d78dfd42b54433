package scaffold

import (
	"go/format"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func read(t *testing.T, dir, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestProjectRequiresTheRightSDK(t *testing.T) {
	for o, want := range map[Options]string{
		{Version: "1.2.3"}:       "v1.2.3",
		{Version: "0.0.0"}:       "",
		{Version: "1.2.3+dirty"}: "",
		{SDK: "../../.."}:        "v0.0.0",
	} {
		dir := filepath.Join(t.TempDir(), "shop")
		if err := Write(t.Context(), dir, o); err != nil {
			t.Fatal(err)
		}
		mod, err := readGoMod(t.Context(), filepath.Join(dir, "go.mod"))
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		if len(mod.Require) > 0 {
			got = mod.Require[0].Version
		}
		if got != want || mod.Module.Path != "example.com/shop" || mod.Go != goVersion {
			t.Errorf("%+v gave %+v, want the SDK at %q", o, mod, want)
		}
		for _, name := range []string{"main.go", "wallet.go", "wallet_test.go"} {
			source := read(t, dir, name)
			if formatted, err := format.Source([]byte(source)); err != nil || string(formatted) != source {
				t.Errorf("%s is not formatted Go: %v", name, err)
			}
		}
	}
}

func TestRefusalsWriteNothing(t *testing.T) {
	other := t.TempDir()
	for name, content := range map[string]string{"go.mod": "module other\n", "go.sum": ""} {
		if err := os.WriteFile(filepath.Join(other, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if err := Write(t.Context(), other, Options{}); err == nil || read(t, other, "go.mod") != "module other\n" {
		t.Errorf("a directory with files gave %v", err)
	}
	for o, want := range map[Options]string{
		{Module: "my shop"}: "--module",
		{Module: "a//b"}:    "--module",
		{Module: sdkModule}: "--module",
		{SDK: t.TempDir()}:  "--sdk",
		{SDK: other}:        "holds other",
	} {
		dir := filepath.Join(t.TempDir(), "shop")
		if err := Write(t.Context(), dir, o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v, want %q", o, err, want)
		}
		if _, err := os.Stat(dir); err == nil {
			t.Errorf("%+v left a directory", o)
		}
	}
}
