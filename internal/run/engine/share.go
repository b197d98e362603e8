package engine

import (
	"slices"

	"github.com/cachedrill/cachedrill/workloads"
)

const falseAbsent = "false_absent"

// shareOf is this worker's part of a workload. A worker without a place in flight, or without
// a browser for the route, leaves the workload to those that have one.
func (c *PreparedRun) shareOf(w workloads.Workload) workloads.Share {
	share := c.env.Share
	if c.keptByLeader(w) {
		return share.Among(1)
	}
	if browser := c.profile.Target.Reads[w.Read].Browser; browser != nil {
		share = share.Among(browser.Count)
	}
	if w.ClosedLoop() {
		return share
	}
	return share.Among(c.profile.Target.MaxInFlight)
}

// keptByLeader reports whether a workload names keys whose existence is judged, and known only to the leader.
func (c *PreparedRun) keptByLeader(w workloads.Workload) bool {
	return w.Type == workloads.HotKey && c.profile.Bounds(falseAbsent) &&
		slices.ContainsFunc(append([]string{w.Key}, w.Keys...), func(id string) bool {
			key := c.written.Find([]byte(id))
			return key != nil && key.ComesAndGoes
		})
}

func (c *PreparedRun) warnOfSharing() {
	if c.env.Share.Of < 2 || !c.profile.Bounds(falseAbsent) {
		return
	}
	for _, w := range c.profile.Workloads {
		if c.keptByLeader(w) {
			c.warnf("the leader sends all of workload %s, since only it knows when a key that the run creates or deletes exists", w.Name)
		}
	}
	if c.deletesKeys() {
		c.warnf("once keys are being deleted, false_absent counts only the leader's reads of them; read them with a hot-key workload, which the leader sends whole")
	}
}
