package redis

import "strings"

// Protection is what keeps a master's data. It decides whether a worker with
// SHARDKEEL_DURABILITY=auto waits for a replica there.
type Protection int

// The kinds of protection. Those after Undisclosed acknowledge nothing without a replica.
const (
	// Promoted took over from another master, and no replica has confirmed a write since.
	Promoted Protection = iota + 1
	// Persistent has an append-only file.
	Persistent
	// Undisclosed hides whether it has one.
	Undisclosed
	// Replicated has had a replica confirm a write, whatever has become of that replica.
	Replicated
	// Unproven has only what looks like a replica, or is no master with slots just now.
	Unproven
	// Unprotected has neither an append-only file nor a replica.
	Unprotected
)

func (p Protection) alone() bool { return p == Promoted || p == Persistent || p == Undisclosed }

// protection is the first that fits. It needs the facts and the marks.
func (m *Master) protection() Protection {
	aof, connected := m.Facts["aof_enabled"], m.Facts["connected_slaves"]
	switch mark := m.marks.newest; {
	case m.Embedded:
		return Persistent
	case m.Facts["role"] == "slave":
		return Unproven
	case len(m.marks.keys) == 0 && m.Facts["repl_backlog_active"] != "0":
		// Its mark cannot be read, and only a master with no backlog has had no replica lately.
		return Unproven
	case mark.State == markReplicated && !m.promotedSince(mark):
		return Replicated
	case mark.State == markReplicated, mark.State == markPromoted, m.wasReplica():
		return Promoted
	case mark.State == "" && m.hasCandidate():
		// Its replica was cut off before any worker could see it confirm.
		return Replicated
	case aof == "1":
		return Persistent
	case aof == "":
		return Undisclosed
	case connected != "0" && connected != "":
		return Unproven
	default:
		return Unprotected
	}
}

// wasReplica reports whether this very process has received a master's data.
// The replication ids cannot tell: a restart from a snapshot shifts them exactly
// as a promotion does. This count begins at zero in each process.
func (m *Master) wasReplica() bool {
	received := m.Facts["total_net_repl_input_bytes"]
	return received != "" && received != "0"
}

// promotedSince reports whether the master has been promoted since a mark was
// written. Without proof it says no, which makes workers wait.
func (m *Master) promotedSince(mark mark) bool {
	switch run := m.Facts["run_id"]; {
	case run == "" || mark.Run == "":
		return m.failedOverSince(mark)
	case run != mark.Run:
		// The mark is older than this process, or came from the master that it followed.
		// A replica that has restarted, and found no master, has received nothing.
		return m.wasReplica() || m.failedOverSince(mark)
	default:
		// It wrote the mark itself, and may have been demoted and promoted since. Its id also
		// changes when it drops or makes its backlog, but then it keeps no former id.
		return m.wasReplica() && m.Facts["master_replid"] != mark.Stream && strings.Trim(m.Facts["master_replid2"], "0") != ""
	}
}

// failedOverSince goes by the Sentinels' epoch, which they raise at a failover and at no other time.
func (m *Master) failedOverSince(mark mark) bool {
	return mark.Epoch != nil && m.epoch != nil && *m.epoch > *mark.Epoch
}

// hasCandidate reports whether a failover could promote a replica that is not just
// making its first copy, which can take long and must not stop the master.
func (m *Master) hasCandidate() bool {
	candidates := m.listed
	for name, value := range m.Facts {
		if strings.HasPrefix(name, "slave") && strings.Contains(value, "state=") && !strings.Contains(value, "state=online") {
			candidates--
		}
	}
	return candidates > 0 && m.Facts["role"] != ""
}

// mayConfirm reports whether a WAIT could succeed, as far as the master shows.
func (m *Master) mayConfirm() bool {
	for name, value := range m.Facts {
		if strings.HasPrefix(name, "slave") && strings.Contains(value, "state=online") {
			return true
		}
	}
	return m.Facts["role"] == "" && !m.Embedded
}
