package surface

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestSettings(t *testing.T) {
	t.Parallel()
	f := facts{}
	for reader, cfg := range map[string]any{
		"gateway": config.Gateway{}, "worker": config.Worker{}, "stock-worker": config.StockWorker{},
		"client": config.Client{}, "shardkeel": config.CLI{},
	} {
		addSettings(f, reader, config.Settings(cfg))
	}
	check(t, "settings", f)
}

func addSettings(f facts, reader string, settings []config.Setting) {
	for _, s := range settings {
		f.add("%s %s", reader, s.Name)
		// A secret's second name shows only in its explanation.
		if strings.Contains(s.Meaning, s.Name+"_FILE") {
			f.add("%s %s_FILE", reader, s.Name)
		}
	}
}

func TestSettingsGuardCanFail(t *testing.T) {
	var names []string
	for _, s := range config.Settings(config.Gateway{}) {
		names = append(names, s.Name)
	}
	read := func(_ *testing.T, names string) facts {
		f := facts{}
		for name := range strings.FieldsSeq(names) {
			addSettings(f, "gateway", []config.Setting{{Name: name}})
		}
		return f
	}
	tryEdits(t, strings.Join(names, " "), read, []edit{
		{"renamed", "_HTTP_ADDR", "_API_ADDR", "SHARDKEEL_HTTP_ADDR"},
		{"added", " ", " SHARDKEEL_NEW ", ""},
	})
}

func TestCommands(t *testing.T) {
	if !*update {
		redistest.Heavy(t) // it links the three programs
	}
	t.Parallel()
	f := facts{}
	for _, program := range []string{"gateway", "shardkeel", "worker"} {
		path := harness.Build(t, module+"/cmd/"+program)
		addCommand(f, program, func(command string) string {
			out, err := exec.CommandContext(t.Context(), path, append(strings.Fields(command)[1:], "--help")...).Output()
			must(t, err)
			if command == "shardkeel" { // whose own help has several commands to a line
				list, err := exec.CommandContext(t.Context(), path, "help", "commands").Output()
				must(t, err)
				out = append(out, list...)
			}
			return string(out)
		})
	}
	check(t, "commands", f)
}

var (
	commandList = regexp.MustCompile(`(?m)^.*Commands:\n((?:  .*\n)+)`)
	listedFlag  = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)( \S+)?  `)
	// A gateway and a worker have their flags in one line of usage.
	usageLine = regexp.MustCompile(`(?m)^Usage: \w+ \[(.*)\]$`)
)

// addCommand records a command, its flags and the commands under it, from their help.
func addCommand(f facts, command string, help func(command string) string) {
	text := help(f.add("%s", command))
	for _, m := range listedFlag.FindAllStringSubmatch(text, -1) {
		value := ""
		if m[3] != "" {
			value = " VALUE"
		}
		for _, name := range m[1:3] {
			if name != "" {
				f.add("%s %s%s", command, name, value)
			}
		}
	}
	if m := usageLine.FindStringSubmatch(text); m != nil {
		for name := range strings.SplitSeq(m[1], " | ") {
			f.add("%s %s", command, name)
		}
	}
	for _, m := range commandList.FindAllStringSubmatch(text, -1) {
		for line := range strings.Lines(m[1]) {
			addCommand(f, command+" "+strings.Fields(line)[0], help)
		}
	}
}

func TestCommandsGuardCanFail(t *testing.T) {
	const source = `Usage: tool [--help | --version]

Available Commands:
  list        List ids

Flags:
  -j, --json        print JSON
      --limit int   the most to list
`
	read := func(_ *testing.T, text string) facts {
		f := facts{}
		addCommand(f, "tool", func(command string) string { return map[string]string{"tool": text}[command] })
		return f
	}
	tryEdits(t, source, read, []edit{
		{"command renamed", "  list ", "  ls ", "tool list"},
		{"flag renamed", "--limit", "--max", "tool --limit"},
		{"short flag removed", "-j, ", "    ", "tool -j"},
		{"flag takes a value", "--json ", "--json file ", "tool --json"},
		{"server's flag removed", " | --version", "", "tool --version"},
		{"command added", "Commands:\n", "Commands:\n  get         Get one\n", ""},
		{"flag added", "Flags:\n", "Flags:\n      --all   list all\n", ""},
	})
}
