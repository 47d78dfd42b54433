package admin

// The statuses of a Consumer. Of those that hold, it has the first.
const (
	ConsumerPaused   = "paused"
	ConsumerLapsed   = "lapsed"
	ConsumerFailing  = "failing"
	ConsumerStarting = "starting"
	ConsumerSnapshot = "snapshot"
	ConsumerLive     = "live"
)

// Consumer is a consumer of change feeds.
type Consumer struct {
	Name   string   `json:"name"`
	Types  []string `json:"types"`
	Status string   `json:"status"`
	// Behind counts the changes that it has yet to take, and one for each shard whose snapshot has not ended.
	Behind int64  `json:"behind"`
	Error  string `json:"error"`
	// KeptBytes is what Redis keeps of those changes.
	KeptBytes int64 `json:"kept_bytes"`
	// Shards counts those of its types, and ShardsLive those in which it has no snapshot to get.
	Shards     int `json:"shards"`
	ShardsLive int `json:"shards_live"`
	// Hosts has the UIDs of the live members that host it.
	Hosts []string `json:"hosts"`
	// Unhosted has the types that none of those takes.
	Unhosted []string `json:"unhosted"`
}
