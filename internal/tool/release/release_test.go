package main

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"strings"
	"testing"
)

func TestZipHoldsItsFiles(t *testing.T) {
	archive, err := packZip([]entry{{"v1/worker.exe", 0o755, []byte("program")}})
	if err != nil {
		t.Fatal(err)
	}
	r, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		t.Fatal(err)
	}
	if got, err := fs.ReadFile(r, "v1/worker.exe"); err != nil || string(got) != "program" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestUnknownTargetIsRefusedBeforeAnyBuild(t *testing.T) {
	err := release(t.TempDir(), []string{"linux/amd64", "macos"}, true)
	if err == nil || !strings.Contains(err.Error(), `unknown target "macos"`) {
		t.Errorf("got %v", err)
	}
}
