// Package scaffold writes the worker project that "shardkeel init" starts a user with.
package scaffold

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

//go:embed all:project
var project embed.FS

// modulePath is the form of a path that the go command accepts for a main module.
var modulePath = regexp.MustCompile(`^\w([\w.~-]*\w)?(/\w([\w.~-]*\w)?)*$`)

// Options say what a project is called and where its SDK comes from.
type Options struct {
	// Module is the module path. It defaults to example.com/ and the directory's name.
	Module string
	// SDK is a checkout of Shardkeel to build against, or "" for a published version.
	SDK string
	// Version is the published version, with no leading v. "go mod tidy" chooses
	// one in place of 0.0.0 or a build of changed files.
	Version string
}

// fill puts in the module's path for {{module}}. It keeps a line that begins with {{checkout}}
// or {{published}} only for that kind of SDK. With text/template the program would be far larger.
func (o Options) fill(template string) (text []byte) {
	kept, dropped := "{{checkout}}", "{{published}}"
	if o.SDK == "" {
		kept, dropped = dropped, kept
	}
	for line := range strings.Lines(template) {
		if !strings.HasPrefix(line, dropped) {
			text = append(text, strings.ReplaceAll(strings.TrimPrefix(line, kept), "{{module}}", o.Module)...)
		}
	}
	return text
}

// Write makes a project in dir, which must be empty or absent. It checks
// everything before it writes anything.
func Write(ctx context.Context, dir string, o Options) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if entries, err := os.ReadDir(dir); len(entries) > 0 {
		return fmt.Errorf("%s is not empty; name a new or empty directory", dir)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; name a new or empty directory", err)
	}
	if o.Module == "" {
		o.Module = "example.com/" + filepath.Base(dir)
	}
	if !modulePath.MatchString(o.Module) || o.Module == sdkModule {
		return fmt.Errorf("%q cannot be the module's path; give one such as --module example.com/shop", o.Module)
	}
	files, err := moduleFiles(ctx, o)
	if err != nil {
		return err
	}
	templates, err := project.ReadDir("project")
	if err != nil {
		return err
	}
	for _, t := range templates {
		text, err := project.ReadFile("project/" + t.Name())
		if err != nil {
			return err
		}
		files[strings.TrimSuffix(t.Name(), ".tmpl")] = o.fill(string(text))
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o644); err != nil {
			return err
		}
	}
	return nil
}
