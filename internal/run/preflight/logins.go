package preflight

import (
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/workloads"
)

// logIn makes every login that the run needs, and tries the before requests that change nothing. It ends at the first
// mistake, so that a wrong password is sent once.
func (r *PreparedRun) logIn() error {
	preparer, prepares := r.Env.Target.(target.Preparer)
	if !prepares {
		return nil
	}
	for _, requests := range r.preparations() {
		var err error
		for conclusive, i := false, 0; i < len(requests) && !conclusive; i++ {
			conclusive, err = preparer.TryPreparing(&requests[i])
		}
		if err != nil {
			return problem.Under("target", err)
		}
	}
	return nil
}

// preparations has a few requests for each route and persona, of which one must go well.
func (r *PreparedRun) preparations() (all [][]target.Request) {
	config, personas := r.Profile.Target, r.Profile.Personas
	add := func(samples []target.Request, change func(*target.Request)) {
		requests := slices.Clone(samples)
		for i := range requests {
			change(&requests[i])
		}
		all = append(all, requests)
	}
	for _, w := range r.Profile.Workloads {
		if !w.Writes() || r.Env.Share.Index > 0 { // only the leader writes
			continue
		}
		writers := w.Personas
		if len(writers) == 0 {
			writers = []string{""}
		}
		for _, persona := range writers {
			add(r.writeSamples(w), func(request *target.Request) { request.Persona = personas.Number(persona) })
		}
	}
	for route, name := range config.ReadNames() {
		if config.Reads[name].Purge != nil {
			add(r.sampleRequests(name), func(request *target.Request) { request.Route, request.Purge = route, true })
		}
		if r.Profile.OnlyReadsBack(name) {
			continue
		}
		for _, persona := range r.readersOf(name) {
			all = append(all, []target.Request{{Route: route, Persona: personas.Number(persona)}})
		}
	}
	return all
}

func (r *PreparedRun) writeSamples(w workloads.Workload) []target.Request {
	config, requests := r.Profile.Target, r.firstRequests(w)
	for i := range requests {
		request := &requests[i]
		request.Route, request.Write, request.Value = slices.Index(config.WriteNames(), w.Write), true, []byte("1")
		request.Absent = config.Writes[w.Write].Does() != target.Update // the key may come only with the run
	}
	return requests
}

// separateClients keeps a service from taking the readers for the writer, whom it may show what it shows no one else.
func (r *PreparedRun) separateClients() {
	separator, separates := r.Env.Target.(target.Separator)
	if !separates || !r.Profile.HasAssertionOn(metric.StaleWindow.Name) {
		return
	}
	separator.KeepAgentsApart()
	config := r.Profile.Target
	for route, name := range config.ReadNames() {
		for _, w := range r.Profile.Workloads {
			write := config.Writes[w.Write]
			if !w.Writes() || write.RestoreFrom == name && !r.isRead(name) || !slices.Contains(config.SeenBy(w.Write), name) || r.Profile.OnlyReadsBack(name) {
				continue
			}
			if r.mayPassForWriter(separator, route, w) {
				r.Plan.SharedCookie = append(r.Plan.SharedCookie, name)
				break
			}
		}
	}
}

// mayPassForWriter reports whether a route's readers must show that they still use the cache after the workload's writes.
// Those of an API that lets nobody in without its key cannot be told from the writer, and need not if there is no sign of a cache.
func (r *PreparedRun) mayPassForWriter(separator target.Separator, route int, w workloads.Workload) bool {
	config := r.Profile.Target
	name, owner := config.ReadNames()[route], r.Profile.OwnersOf(w)[0]
	if owner.PerPersona {
		return false // only the writer is to see its writes
	}
	write := target.Request{Write: true, Route: slices.Index(config.WriteNames(), w.Write), Persona: r.Profile.Personas.Number(owner.Persona)}
	likeness := target.SameLogin
	var read target.Request
	for _, persona := range r.readersOf(name) {
		for _, read = range r.probeRequests(name, persona) {
			read.Route = route
			found := separator.SetApart(&read, &write)
			likeness = min(likeness, found)
			// Another key may tell more than one whose value is 0.
			if found != target.SameLogin {
				break
			}
		}
	}
	mayBeCached := config.Writes[w.Write].Truth() != name
	return likeness == target.SameLogin || likeness == target.SameKey && mayBeCached && (config.Reads[name].Hit != nil || r.showsHits(&read))
}

// showsHits reports whether a standard header marks a repeated read as a hit. An Age alone is left out, since a new copy's is 0.
func (r *PreparedRun) showsHits(read *target.Request) bool {
	const reads = 4
	inspector, inspects := r.Env.Target.(target.Inspector)
	for i := 0; inspects && i < reads; i++ {
		if inspector.Inspect(read, &target.Reply{}).HitHeader() != "" {
			return true
		}
	}
	return false
}

func (r *PreparedRun) isRead(route string) bool {
	return slices.ContainsFunc(r.Profile.Workloads, func(w workloads.Workload) bool { return w.Read == route })
}
