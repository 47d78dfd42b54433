package dev

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// goPackage is part of what "go list -json" prints.
type goPackage struct {
	ImportPath, Dir, Name string
	EmbedPatterns         []string
	Module                *goModule
}

const goPackageFields = "ImportPath,Dir,Name,EmbedPatterns,Module"

type goModule struct {
	Path, Version, Dir string
	Replace            *goModule
}

// editable says that the module is a folder of the user's: the main one, one of
// the workspace, or a replacement. Any other changes only with a go.mod.
func (m *goModule) editable() bool {
	return m != nil && m.Dir != "" && (m.Version == "" || m.Replace != nil && m.Replace.Version == "")
}

var (
	// compiled matches the names of the files that the go command builds from, and of tests.
	compiled = regexp.MustCompile(`^[^._].*\.(go|s|S|c|cc|cpp|cxx|m|h|hh|hpp|hxx|f|F|f90|swig|swigcxx|syso|pgo)$`)
	// scratch matches what editors and file managers leave beside a file.
	scratch = regexp.MustCompile(`~$|^\..*\.(sw.|kate-swp)$|^\.?#|___jb_(tmp|old)___$|^4913$|^\.DS_Store$`)
)

// sources says where the files of a build are, and where new ones would be. They are
// polled, since that needs no descriptor for each, works on mounted folders too, and
// sees only the result of however an editor saves.
type sources map[source]bool

// source is the code in a folder, or what an embed pattern matches there, or one file in it.
type source struct{ dir, embed, file string }

// newSources has what can be known without the go command: the main package's
// folder, and every place where its go.mod or go.work may be.
func newSources(dir string) sources {
	s := sources{{dir: dir}: true}
	if work := os.Getenv("GOWORK"); filepath.IsAbs(work) {
		s[source{dir: filepath.Dir(work), file: filepath.Base(work)}] = true
	}
	for _, parent := range ancestors(dir) {
		for _, name := range []string{"go.mod", "go.sum", "go.work", "go.work.sum", "vendor/modules.txt"} {
			s[source{dir: parent, file: name}] = true
		}
	}
	return s
}

// ancestors lists an absolute folder and those above it, nearest first.
func ancestors(dir string) []string {
	if parent := filepath.Dir(dir); parent != dir {
		return append([]string{dir}, ancestors(parent)...)
	}
	return []string{dir}
}

func (s sources) add(packages []goPackage) {
	modules := map[string]string{} // path -> folder
	for _, p := range packages {
		if !p.Module.editable() {
			continue
		}
		modules[p.Module.Path] = p.Module.Dir
		s[source{dir: p.Module.Dir, file: "go.mod"}] = true
		s[source{dir: p.Dir}] = true
		for _, pattern := range p.EmbedPatterns {
			s[source{dir: p.Dir, embed: pattern}] = true
		}
	}
	// A package that is imported before it is written has no folder yet.
	for _, p := range packages {
		for module, dir := range modules {
			if below, ok := strings.CutPrefix(p.ImportPath+"/", module+"/"); ok && p.Module == nil {
				s[source{dir: filepath.Join(dir, below)}] = true
			}
		}
	}
}

// snapshot has the files that exist, by path.
type snapshot map[string]stamp

type stamp struct {
	size, modified int64
	mode           fs.FileMode
}

// look leaves out what it cannot read, of which the build will complain.
func (s sources) look() snapshot {
	files := snapshot{}
	for src := range s {
		switch {
		case src.file != "":
			files.note(src.dir, src.file)
		case src.embed != "":
			files.noteEmbedded(src.dir, src.embed)
		default:
			entries, _ := os.ReadDir(src.dir)
			for _, e := range entries {
				if compiled.MatchString(e.Name()) && !strings.HasSuffix(e.Name(), "_test.go") {
					files.note(src.dir, e.Name())
				}
			}
		}
	}
	return files
}

func (s snapshot) note(dir, name string) {
	file := filepath.Join(dir, name)
	if info, err := os.Stat(file); err == nil && !info.IsDir() {
		s[file] = stamp{info.Size(), info.ModTime().UnixNano(), info.Mode()}
	}
}

// noteEmbedded follows package embed: below a match, names that begin with a dot or an
// underscore count only with "all:".
func (s snapshot) noteEmbedded(dir, pattern string) {
	pattern, all := strings.CutPrefix(pattern, "all:")
	tree := os.DirFS(dir)
	matches, _ := fs.Glob(tree, pattern)
	for _, match := range matches {
		_ = fs.WalkDir(tree, match, func(name string, e fs.DirEntry, err error) error {
			base := path.Base(name)
			hidden := name != match && !all && strings.ContainsAny(base[:1], "._")
			skip := hidden || base == dataDir || base == ".git" || scratch.MatchString(base)
			if !skip {
				s.note(dir, name)
			} else if err == nil && e.IsDir() {
				return fs.SkipDir
			}
			return nil
		})
	}
}
