// Package admin calls a gateway's admin API, which shows and steers the
// cluster. It is generated from openapi-admin.yaml.
//
// Start with [NewClientWithResponses]. A method's error means that no whole
// answer arrived. A refusal is a response whose body is a [Problem]. A redirect
// is an error, unless it moves the same request from http to https on the same host.
//
// Unlike package client it makes no keys and no retries, so that an operator's
// program sees the cluster's trouble at once.
package admin

//go:generate oapi-codegen -config oapi-codegen.yaml ../../openapi-admin.yaml
//go:generate gofmt -w -r "c.Client.Do(req) -> send(c.Client, req)" admin.gen.go
//go:generate gofmt -w -r "serverURL.Parse(operationPath) -> resolve(serverURL, operationPath)" admin.gen.go
//go:generate gofmt -w -r "c.applyEditors(ctx, req, reqEditors) -> edit(ctx, c, req, reqEditors)" admin.gen.go
//go:generate gofmt -w -r "&http.Client{} -> defaultClient(client.Server)" admin.gen.go
