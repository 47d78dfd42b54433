package images

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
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
	return ensure(a.name, recipe, files, a.create)
}

// create gives the engine the layer while it is being packed.
func (a assembly) create(tag string) error {
	args := []string{"import"}
	for _, setting := range a.settings {
		args = append(args, "--change", setting)
	}
	layer, packer, err := os.Pipe()
	if err != nil {
		return err
	}
	packed := make(chan error, 1)
	go func() { packed <- errors.Join(a.write(tar.NewWriter(packer)), packer.Close()) }()
	_, err = outputFrom(layer, nil, "docker", append(args, "-", tag)...)
	if err := errors.Join(err, layer.Close(), <-packed); err != nil {
		// The engine takes a layer that ends early for a whole one.
		_, _ = output(nil, "docker", "rmi", tag)
		return fmt.Errorf("make the %s image: %w", a.name, err)
	}
	return nil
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
		if err := writeFile(w, path, int64(len(text)), strings.NewReader(text)); err != nil {
			return err
		}
	}
	for path, source := range a.copies {
		if err := copyFile(w, path, source); err != nil {
			return err
		}
	}
	return w.Close()
}

func copyFile(w *tar.Writer, path, source string) error {
	f, err := os.Open(source)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return writeFile(w, path, info.Size(), f)
}

func writeFile(w *tar.Writer, path string, size int64, content io.Reader) error {
	if err := w.WriteHeader(&tar.Header{Name: path[1:], Mode: 0o755, Size: size}); err != nil {
		return err
	}
	_, err := io.Copy(w, content)
	return err
}
