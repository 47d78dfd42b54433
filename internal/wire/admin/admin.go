// Package admin holds what the admin API shows of a cluster. It imports no other
// package of ours, so both the code that knows the cluster and that which serves or
// reads the API can use it.
package admin

// Member is one worker.
type Member struct {
	UID     string `json:"uid"`
	Name    string `json:"name"`
	Address string `json:"address"`
	Status  string `json:"status"`

	Reachable bool `json:"reachable"`
	Drained   bool `json:"drained"`

	Roles   []string `json:"roles"`
	Version string   `json:"version"`
	// Shards counts the shards that the member owns, over all types.
	Shards int `json:"shards"`
}

// Shard is one row of a type's shard table.
type Shard struct {
	Shard int `json:"shard"`
	// Owner is a member's UID, or empty while nobody owns the shard.
	Owner string `json:"owner"`
	Epoch uint64 `json:"epoch"`
}

// Type is one entity type of the catalog.
type Type struct {
	Name   string `json:"name"`
	Prefix string `json:"prefix"`
	// Shape is "sharded", "singleton", "local" or "local_persistent".
	Shape string `json:"shape"`
	// Shards is zero unless the type is sharded.
	Shards       int    `json:"shards"`
	Role         string `json:"role"`
	StateVersion int    `json:"state_version"`
	// Hosts lists the UIDs of the members that can run the type.
	Hosts   []string `json:"hosts"`
	Methods []Method `json:"methods"`
	// Paused says that its timers, sends and runs wait.
	Paused bool `json:"paused"`
}

// Method is one method of a Type.
type Method struct {
	Name string `json:"name"`
	// Kind is "command", "query", "view", "delete" or "events".
	Kind   string `json:"kind"`
	Public bool   `json:"public"`
}

// Singleton is one singleton of the catalog.
type Singleton struct {
	Name string `json:"name"`
	// Owner is a member's UID, or empty while nobody holds its lock.
	Owner string `json:"owner"`
	// Epoch is the lock's fencing token.
	Epoch uint64 `json:"epoch"`
}
