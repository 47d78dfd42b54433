package admin

// Stats is what one process tells of its calls, routers, pools and dispatchers.
type Stats struct {
	Calls       CallStats         `json:"calls"`
	Routers     RouterStats       `json:"routers"`
	Pools       []PoolStats       `json:"pools"`
	Dispatchers []DispatcherStats `json:"dispatchers"`
	// Trouble is why some of a worker's shards cannot commit, or empty.
	Trouble string `json:"trouble,omitempty"`
}

// RouterStats sums a process's group routers and pools. The first three are
// gauges; the others count since the process started.
type RouterStats struct {
	Groups  int64 `json:"groups"`
	Pools   int64 `json:"pools"`
	Routees int64 `json:"routees"`

	GroupsCreated       int64 `json:"groups_created"`
	PoolsCreated        int64 `json:"pools_created"`
	RoutedMessages      int64 `json:"routed_messages"`
	BroadcastDeliveries int64 `json:"broadcast_deliveries"`
	Unavailable         int64 `json:"unavailable_selections"`
	ListingUpdates      int64 `json:"listing_updates"`
	// Selections has an entry for each strategy.
	Selections map[string]int64 `json:"selections"`
}

// The health of a dispatcher or a pool.
const (
	Healthy    = "healthy"    // new work starts at once
	Saturated  = "saturated"  // work is waiting
	Overloaded = "overloaded" // new work is refused
)

// Pressure is how busy a dispatcher or a pool is.
type Pressure struct {
	Health  string `json:"health"`
	Running int64  `json:"running"`
	Queued  int64  `json:"queued"`
	// Started, Rejected and WaitSeconds count since the start. WaitSeconds over
	// Started is the mean time in the queue.
	Started     int64   `json:"started"`
	Rejected    int64   `json:"rejected"`
	WaitSeconds float64 `json:"wait_seconds"`
}

// PoolStats is one pool.
type PoolStats struct {
	Service    string `json:"service"`
	Name       string `json:"name"`
	Dispatcher string `json:"dispatcher"`
	Routees    int64  `json:"routees"`
	Pressure
}

// DispatcherStats is one dispatcher.
type DispatcherStats struct {
	Name        string `json:"name"`
	Pinned      bool   `json:"pinned"`
	Concurrency int64  `json:"concurrency"`
	QueueLimit  int64  `json:"queue_limit"`
	// Waiting counts the handlers that have given up their slot for a call.
	Waiting int64 `json:"waiting"`
	Pressure
}

// Process is the Stats of one worker, or of the gateway that answers.
type Process struct {
	// UID is empty for the gateway.
	UID  string `json:"uid"`
	Name string `json:"name"`
	// Answered is false for a worker whose Stats did not arrive in time.
	Answered bool `json:"answered"`
	Stats
}

// Service is one service of the catalog, with its listing.
type Service struct {
	Name     string   `json:"name"`
	Strategy string   `json:"strategy"`
	Public   bool     `json:"public"`
	Methods  []string `json:"methods"`
	Routees  []Routee `json:"routees"`
}

// Webhook is one webhook of the catalog.
type Webhook struct {
	Name            string  `json:"name"`
	MaxBytes        int     `json:"max_bytes"`
	PerSecond       int     `json:"per_second"`
	KeepKeysSeconds float64 `json:"keep_keys_seconds"`
	// Hosts are the UIDs of the members that handle it now.
	Hosts []string `json:"hosts"`
}

// Routee is one entry of a listing.
type Routee struct {
	Path   string   `json:"path"`
	Member string   `json:"member"`
	Roles  []string `json:"roles"`
}
