// Package client calls a gateway's public API. It is generated from
// openapi.yaml; package admin does the same for the admin API.
//
// Start with [NewClientWithResponses]. A method's error means that no whole
// answer arrived, so a command may have been applied. A refusal is a response
// whose body is a [Problem]. Inputs and results are raw JSON, so an integer
// never passes through a float.
//
// A write gets an idempotency key where its route takes one, and a request is sent
// again for up to 30 s where that is safe. [WithRetries] changes that or turns it off.
//
// A redirect is an error, also with a client given to [WithHTTPClient]. The only
// one that is followed moves the same request from http to https on the same host.
package client

// The generator comes from the PATH so that it stays out of go.mod, and so out
// of users' builds. .ci/run installs the pinned version.
//
//go:generate oapi-codegen -config oapi-codegen.yaml ../openapi.yaml
//go:generate gofmt -w -r "c.Client.Do(req) -> send(c.Client, req)" client.gen.go
//go:generate gofmt -w -r "serverURL.Parse(operationPath) -> resolve(serverURL, operationPath)" client.gen.go
//go:generate gofmt -w -r "c.applyEditors(ctx, req, reqEditors) -> edit(ctx, c, req, reqEditors)" client.gen.go
//go:generate gofmt -w -r "&http.Client{} -> defaultClient(client.Server)" client.gen.go
