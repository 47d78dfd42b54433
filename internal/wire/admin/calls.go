package admin

// LatencyBoundsMicros are the upper bounds of all but the last of CallStats.Latency.
var LatencyBoundsMicros = [...]int64{
	100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000, 5_000_000, 10_000_000,
}

// CallStats counts what a worker has answered since it started, but for the reads of event streams.
type CallStats struct {
	Calls int64 `json:"calls"`
	// Errors counts the calls that the cluster failed, not those that a handler rejected.
	Errors int64 `json:"errors"`
	// Latency counts calls by their time in the worker. Each is in one bucket.
	Latency [len(LatencyBoundsMicros) + 1]int64 `json:"latency"`
}

// Add adds other to s.
func (s *CallStats) Add(other CallStats) {
	s.Calls += other.Calls
	s.Errors += other.Errors
	for i, n := range other.Latency {
		s.Latency[i] += n
	}
}
