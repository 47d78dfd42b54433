// Package topology tests the real programs on Redis Sentinel and on a Redis
// Cluster of several masters. Its tests run only with CI=true.
package topology

import (
	"testing"

	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
