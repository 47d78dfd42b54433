package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// latency makes a download slow enough to watch, and to interrupt.
const latency = 50 * time.Millisecond

// A fileServer stands in for a remote one. Each node has its own, on loopback.
type fileServer struct {
	*http.Server
	url string
}

func startFileServer(dir string) (*fileServer, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	files := http.FileServer(http.Dir(dir))
	server := &http.Server{ReadHeaderTimeout: 5 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if pause(r.Context(), latency) {
			files.ServeHTTP(w, r)
		}
	})}
	go func() { _ = server.Serve(listener) }() // It ends with Close.
	return &fileServer{Server: server, url: "http://" + listener.Addr().String() + "/"}, nil
}

// size returns 0 for a file that is missing.
func (s *fileServer) size(ctx context.Context, name FileName) (int64, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, s.url+string(name), nil)
	if err != nil {
		return 0, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK:
		return resp.ContentLength, nil
	case http.StatusNotFound:
		return 0, nil
	}
	return 0, fmt.Errorf("find the size of %s: %s", name, resp.Status)
}

func (s *fileServer) read(ctx context.Context, part Part) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url+string(part.Name), nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", part.Offset, part.Offset+part.Length-1))
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusPartialContent {
		return nil, fmt.Errorf("read %s at %d: %s", part.Name, part.Offset, resp.Status)
	}
	data := make([]byte, part.Length)
	_, err = io.ReadFull(resp.Body, data)
	return data, err
}
