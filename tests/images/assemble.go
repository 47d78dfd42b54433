package images

import (
	"archive/tar"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// assembly is an image of one layer, made of this machine's files.
type assembly struct {
	name     string
	copies   map[string]string // path in the image -> file on this machine
	texts    map[string]string // path in the image -> content
	dirs     map[string]int    // path in the image -> owner
	settings []string          // Dockerfile instructions
}

// image returns the assembly's tag.
func (a assembly) image() (string, error) {
	var files []string
	for _, path := range slices.Sorted(maps.Keys(a.copies)) {
		files = append(files, a.copies[path])
	}
	// Where a file comes from is no part of the image.
	recipe := fmt.Sprint(slices.Sorted(maps.Keys(a.copies)), a.texts, a.dirs, a.settings)
	return ensure(a.name, recipe, files, func(tag string) error {
		archive, err := os.CreateTemp("", "shardkeel-layer-")
		if err != nil {
			return err
		}
		defer func() { _ = os.Remove(archive.Name()) }()
		if err := errors.Join(a.write(tar.NewWriter(archive)), archive.Close()); err != nil {
			return fmt.Errorf("pack the %s image: %w", a.name, err)
		}
		args := []string{"import"}
		for _, setting := range a.settings {
			args = append(args, "--change", setting)
		}
		_, err = output(nil, "docker", append(args, archive.Name(), tag)...)
		return err
	})
}

func (a assembly) write(w *tar.Writer) error {
	// Parents that the archive does not list may be made for root alone.
	dirs := maps.Clone(a.dirs)
	for _, paths := range []map[string]string{a.copies, a.texts} {
		for path := range paths {
			for dir := filepath.Dir(path); dir != "/"; dir = filepath.Dir(dir) {
				dirs[dir] = a.dirs[dir]
			}
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		if err := w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: dir[1:] + "/", Mode: 0o755, Uid: dirs[dir], Gid: dirs[dir]}); err != nil {
			return err
		}
	}
	for path, text := range a.texts {
		if err := writeFile(w, path, []byte(text)); err != nil {
			return err
		}
	}
	for path, source := range a.copies {
		content, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		if err := writeFile(w, path, content); err != nil {
			return err
		}
	}
	return w.Close()
}

func writeFile(w *tar.Writer, path string, content []byte) error {
	if err := w.WriteHeader(&tar.Header{Name: path[1:], Mode: 0o755, Size: int64(len(content))}); err != nil {
		return err
	}
	_, err := w.Write(content)
	return err
}

// copyTree adds the files below from, other than those with one of the endings.
func (a assembly) copyTree(to, from string, except ...string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		skip := slices.ContainsFunc(except, func(end string) bool { return strings.HasSuffix(path, end) })
		if skip && entry.IsDir() {
			return fs.SkipDir
		}
		if !skip && entry.Type().IsRegular() {
			a.copies[filepath.Join(to, path)] = filepath.Join(from, path)
		}
		return nil
	})
}
