package telemetry_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/shardkeel/shardkeel/internal/process/telemetry"
)

func TestARecordIsOneLineWhateverItHolds(t *testing.T) {
	const text = "a\r\nlevel=ERROR \"\x1b[31m\x00\u2028\xff"
	for _, format := range []string{"text", "json"} {
		var out strings.Builder
		telemetry.NewLogger(&out, slog.LevelInfo, format).Info("call", "id", text, "error", errors.New(text))
		line := strings.TrimSuffix(out.String(), "\n")
		if strings.ContainsAny(line, "\r\n\x1b\x00\u2028") || !utf8.ValidString(line) || strings.Count(line, `a\r\nlevel=ERROR \"`) != 2 {
			t.Errorf("%s: got %q", format, line)
		}
	}
}
