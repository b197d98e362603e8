package fault

import "github.com/cachedrill/cachedrill/internal/system/control"

// allowNewReplica is for the faults that others inject, which may replace the server, as deleting its pod does.
func (r *stepRun) allowNewReplica() {
	if server, isServer := r.system.Replica.(control.ReplicaServer); isServer {
		server.AllowReplacement()
	}
}
