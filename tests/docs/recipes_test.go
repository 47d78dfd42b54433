package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// The example's own tests run what the recipes show.
func TestRecipesStandInTheExample(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(root, "docs/recipes.md"))
	must(t, err)
	blocks := regexp.MustCompile("(?ms)^```go(?: in )?([^\n]*)\n(.*?)^```$").FindAllStringSubmatch(string(page), -1)
	if len(blocks) == 0 {
		t.Fatal("the page has no code")
	}
	for _, block := range blocks {
		source, err := os.ReadFile(filepath.Join(root, block[1]))
		if err != nil || !strings.Contains(string(source), block[2]) {
			t.Errorf("%q lacks (%v):\n%s", block[1], err, block[2])
		}
	}
}
