package admin

import "time"

// Workflow is one in the catalog.
type Workflow struct {
	Name   string `json:"name"`
	Public bool   `json:"public"`
	// Hosts counts the live workers that have it.
	Hosts   int      `json:"hosts"`
	Signals []string `json:"signals"`
	// Runs counts its runs, for every status. It is empty while the list of runs is being built.
	Runs map[string]int64 `json:"runs"`
}

// RunQuery selects a workflow's runs. A zero field sets no bound.
type RunQuery struct {
	Workflow, Status string
	// After, which is included, and Before bound the time of the start.
	After, Before time.Time
	// Reverse puts the newest first.
	Reverse bool
	Page
}

// RunList is a page of runs: by status, and then by the time of their start.
type RunList struct {
	Runs   []Run  `json:"runs"`
	Cursor string `json:"cursor,omitempty"`
}

// Run is what a listing has of one.
type Run struct {
	ID        string    `json:"id"`
	Status    string    `json:"status"`
	StartedAt time.Time `json:"started_at"`
	UpdatedAt time.Time `json:"updated_at"`
	// Code is that of a failed run's problem, or of what has parked a run.
	Code string `json:"code,omitempty"`
}
