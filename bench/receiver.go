package main

import (
	"io"
	"net/http"
	"sync/atomic"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

const maxExportBytes = 16 << 20

// spanReceiver takes OTLP over HTTP, decodes it as a collector would, and counts the spans.
type spanReceiver struct{ spans atomic.Int64 }

func (s *spanReceiver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// It has the wire format of an export request.
	var data tracepb.TracesData
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxExportBytes))
	if err == nil {
		err = proto.Unmarshal(body, &data)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	for _, resource := range data.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			s.spans.Add(int64(len(scope.GetSpans())))
		}
	}
	w.Header().Set("Content-Type", "application/x-protobuf")
}
