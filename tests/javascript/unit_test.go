package javascript

import (
	"path/filepath"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

func TestAgainstFakes(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	files, err := filepath.Glob(root + "/sdk/js/test/*.test.js")
	must(t, err)
	if len(files) == 0 {
		t.Fatal("sdk/js/test has no tests")
	}
	project(".").run(t, nil, "node", append([]string{"--test"}, files...)...)
}
