// Command openapigen checks an OpenAPI document and writes it as JSON, so that
// the gateway can serve it without linking a YAML parser.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/getkin/kin-openapi/openapi3"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: openapigen SOURCE.yaml TARGET.json")
		os.Exit(2)
	}
	if err := convert(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "openapigen:", err)
		os.Exit(1)
	}
}

func convert(source, target string) error {
	doc, err := openapi3.NewLoader().LoadFromFile(source)
	if err != nil {
		return fmt.Errorf("load %s: %w", source, err)
	}
	if err := doc.Validate(context.Background()); err != nil {
		return fmt.Errorf("check %s: %w", source, err)
	}
	out, err := json.MarshalIndent(doc, "", "\t")
	if err != nil {
		return fmt.Errorf("encode %s: %w", source, err)
	}
	return os.WriteFile(target, append(out, '\n'), 0o644)
}
