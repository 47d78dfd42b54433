// Package console holds the web console: plain files that are served as they
// are, and that know the cluster only through the admin address's API.
package console

import (
	"embed"
	"path"
)

// Policy is the content security policy of every file. Trusted types make the
// browser refuse markup from a string, so cluster text can only ever be text.
const Policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Page is the name of the file that loads the others.
const Page = "index.html"

//go:embed static
var files embed.FS

// The system's table is not used: on some machines it calls a script plain text.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// File returns the named file, and reports whether there is one.
func File(name string) (body []byte, contentType string, ok bool) {
	body, err := files.ReadFile("static/" + name)
	return body, contentTypes[path.Ext(name)], err == nil
}
