package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"
)

// plain spells out whatever could control a terminal or reorder a line. It uses
// JSON's escapes, so that a line of compact JSON keeps its meaning.
func plain(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

// firstLine cuts off what follows an error's first line, such as a stack, and names the flag that shows it.
func firstLine(text, flag string) string {
	first, _, more := strings.Cut(strings.TrimRight(text, "\n"), "\n")
	if more {
		return first + " (" + flag + " has the rest)"
	}
	return first
}

func (c *conn) print(text string) {
	if c.writeErr == nil {
		_, c.writeErr = io.WriteString(c.out, text)
	}
}

// note tells the user something that is no part of the result.
func (c *conn) note(text string) { _, _ = fmt.Fprintln(c.log, plain(strings.TrimSpace(text))) }

// printEntry prints a line, and indented below it the details that are not empty.
func (c *conn) printEntry(head string, details ...string) {
	c.print(plain(head) + "\n")
	for _, detail := range details {
		if detail != "" {
			c.print("    " + plain(detail) + "\n")
		}
	}
}

// printJSON never decodes, so numbers keep every digit.
func (c *conn) printJSON(raw []byte) {
	var compact, indented bytes.Buffer
	if err := json.Compact(&compact, raw); err != nil {
		c.writeErr = fmt.Errorf("print the answer: %w", err)
		return
	}
	text := plain(compact.String())
	if !c.json && json.Indent(&indented, []byte(text), "", "  ") == nil {
		text = indented.String()
	}
	c.print(text + "\n")
}

// show prints v for a script, or else the rows as a table.
func (c *conn) show(v any, rows ...[]any) {
	if c.json {
		raw, err := json.Marshal(v)
		c.writeErr = cmp.Or(c.writeErr, err)
		if err == nil {
			c.printJSON(raw)
		}
		return
	}
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = cmp.Or(plain(fmt.Sprint(cell)), "-")
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t")) // a Builder cannot fail
	}
	_ = table.Flush()
	c.print(b.String())
}
