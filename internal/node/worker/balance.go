package worker

import (
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/shard"
)

func (w *Worker) loadSettings() shard.LoadSettings {
	if w.cfg.RebalanceBy != config.RebalanceByLoad {
		return shard.LoadSettings{}
	}
	// Reports that came faster than the manager reads them would be lost.
	return shard.LoadSettings{Every: max(w.cfg.RebalanceLoadInterval, w.deps.Cadence.Review), Floor: w.cfg.RebalanceLoadFloor}
}
