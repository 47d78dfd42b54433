// Package admin calls a gateway's admin API, which shows and steers the
// cluster. It is generated from openapi-admin.yaml.
//
// Start with [NewClientWithResponses]. A method's error means that no whole
// answer arrived. A refusal is a response whose body is a [Problem].
package admin

//go:generate oapi-codegen -config oapi-codegen.yaml ../../openapi-admin.yaml
