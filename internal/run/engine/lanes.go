package engine

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/run/dispatch"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

const (
	// preconnectFor is how long a stall at the start the connections that are opened beforehand can cover.
	preconnectFor = 4 * time.Millisecond
	maxPreconnect = 256
)

// newLanes opens this worker's share of each workload.
func newLanes(prepared *preflight.PreparedRun) (lanes []*dispatch.Lane) {
	p, config := prepared.Profile, prepared.Env.TargetConfig
	for i, w := range p.Workloads {
		share := shareOf(prepared, w)
		l := &dispatch.Lane{Workload: i, Stream: prepared.Stream(w, share), Connections: share.Part(w.Connections)}
		l.NoPage = slices.IndexFunc(prepared.Plan.Workloads, func(part results.Workload) bool { return part.PartOf == w.Name })
		l.Template = target.Request{Client: []byte(w.Client), Malformed: len(w.Malformed) > 0, Write: w.Writes()}
		if w.Writes() {
			l.Template.Route = slices.Index(config.WriteNames(), w.Write)
		} else {
			l.Template.Route, l.Template.Absent = slices.Index(config.ReadNames(), w.Read), w.AsksForAbsent()
			dueAtOnce := int(w.Expected(p.Catalog(), p.Duration, p.Scale(), 0, preconnectFor))
			l.Preconnect = min(dueAtOnce/max(prepared.Plan.Workers, 1), maxPreconnect, config.MaxInFlight)
		}
		if w.ReadBack != "" {
			l.ReadBack = &dispatch.ReadBack{Route: slices.Index(config.ReadNames(), w.ReadBack), NeedsVersion: config.NeedsOf(w.ReadBack, p.TargetInputs()).Version}
		}
		for _, name := range w.Personas {
			l.Personas = append(l.Personas, p.Personas.Number(name))
		}
		lanes = append(lanes, l)
	}
	return lanes
}

// shareOf is this worker's part of a workload. A worker that gets none of max_in_flight, or none
// of the route's browsers, leaves the workload to the others.
func shareOf(prepared *preflight.PreparedRun, w workloads.Workload) workloads.Share {
	share, config := prepared.Env.Share, prepared.Env.TargetConfig
	if leaderOnly(prepared, w) {
		return share.Among(1)
	}
	if browser := config.Reads[w.Read].Browser; browser != nil {
		share = share.Among(browser.Count)
	}
	if w.ClosedLoop() {
		return share
	}
	return share.Among(config.MaxInFlight)
}

// leaderOnly reports whether a workload names keys whose existence is judged, and known only to the leader.
func leaderOnly(prepared *preflight.PreparedRun, w workloads.Workload) bool {
	return w.Type == workloads.HotKey && prepared.Profile.HasAssertionOn(metric.FalseAbsent.Name) &&
		slices.ContainsFunc(append([]string{w.Key}, w.Keys...), func(id string) bool {
			key := prepared.Written.Find([]byte(id))
			return key != nil && key.ComesAndGoes
		})
}

// warnOfSharing says what changes for false_absent when several workers send the load.
func warnOfSharing(prepared *preflight.PreparedRun) {
	if prepared.Env.Share.Of < 2 || !prepared.Profile.HasAssertionOn(metric.FalseAbsent.Name) {
		return
	}
	for _, w := range prepared.Profile.Workloads {
		if leaderOnly(prepared, w) {
			prepared.Warnf("the leader sends all of workload %s, since only it knows when a key that the run creates or deletes exists", w.Name)
		}
	}
	if slices.ContainsFunc(prepared.Written.All, func(key *writes.Key) bool { return key.ComesAndGoes && key.Existed() }) {
		prepared.Warnf("once keys are being deleted, false_absent counts only the leader's reads of them; read them with a hot-key workload, which the leader sends whole")
	}
}
