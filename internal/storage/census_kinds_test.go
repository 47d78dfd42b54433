package storage

import (
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

func TestEveryKindOfFieldHasAWord(t *testing.T) {
	for _, kind := range record.FieldKinds {
		if kindWords[kind.Letter] == "" {
			t.Errorf("kindWords lacks %q; add it there and to docs/admin-api.md", kind.Letter)
		}
	}
}
