package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/run/dispatch"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// keysPerRoute is how many keys are read before a route is called wrong: one product may be odd.
const keysPerRoute = 3

// routeProbes has a probe of one read route for each persona that reads it. The first one speaks for the route.
type routeProbes []personaProbe

type personaProbe struct {
	// persona is empty for requests without one.
	persona string
	target.Probe
}

// RoutesAnswered reports whether every route gave an expected reply, so that its fields could be checked.
func (r *PreparedRun) RoutesAnswered() bool {
	return !slices.ContainsFunc(r.routes, func(probes routeProbes) bool { return probes[0].Reply.Fate != results.Answered })
}

// probeRoutes logs in, and reads a key on every read route.
func (r *PreparedRun) probeRoutes() error {
	if err := r.logIn(); err != nil {
		return err
	}
	var problems problem.List
	for index, name := range r.Profile.Target.ReadNames() {
		if !r.Profile.OnlyReadsBack(name) {
			problems.Add("", r.probeRoute(index, name))
		}
	}
	if problems.Err() == nil {
		r.separateClients()
	}
	return problems.Err()
}

func (r *PreparedRun) probeRoute(index int, name string) error {
	var probes routeProbes
	var broken results.RuleSet
	for _, persona := range r.readersOf(name) {
		probe := r.firstSoundProbe(index, r.probeRequests(name, persona))
		if probe.Mistake != nil && persona != "" && !probe.Reply.Unsent {
			mistake := problem.All(probe.Mistake)[0]
			return problem.At(mistake.Key, "as %s, %s", persona, mistake.Message)
		}
		if probe.Mistake != nil {
			return probe.Mistake
		}
		probes, broken = append(probes, personaProbe{persona, probe}), broken.Or(probe.Reply.Search.Broken)
	}
	r.routes = append(r.routes, probes)
	if broken.Any() {
		r.Warnf("preflight's own reads on the route %s already broke %s", name, ruleNames(r.Plan.Rules, broken))
	}
	if warning := probes[0].Warning; warning != "" {
		r.Warnings = append(r.Warnings, warning)
	}
	return nil
}

// firstSoundProbe sends the requests until one shows no mistake. Failing that, it returns the last probe.
func (r *PreparedRun) firstSoundProbe(route int, requests []target.Request) (probe target.Probe) {
	for _, request := range requests {
		request.Route = route
		key := (&workloads.Request{ID: request.ID, Path: request.Path}).Name()
		probe = r.Profile.Target.Probe(r.Env.Target, &request, string(key))
		if probe.Mistake == nil || probe.Conclusive {
			break
		}
	}
	return probe
}

func ruleNames(rules []results.Rule, chosen results.RuleSet) string {
	var names []string
	for i, rule := range rules {
		if chosen.Has(i) {
			names = append(names, rule.String())
		}
	}
	return strings.Join(names, ", ")
}

// readersOf lists the personas that read a route, with "" for requests without one. Those whose replies others
// must not get come first: if preflight does fill a cache, that then shows a leak instead of hiding it.
func (r *PreparedRun) readersOf(route string) []string {
	var readers, owners []string
	for _, w := range r.Profile.Workloads {
		switch {
		case w.Read == route && len(w.Personas) == 0:
			readers = append(readers, "")
		case w.Read == route:
			readers = append(readers, w.Personas...)
		case r.checksWritesOn(w, route):
			owners = append(owners, r.Profile.OwnersOf(w)[0].Persona)
		}
	}
	if len(readers) == 0 {
		readers = owners
	}
	if len(readers) == 0 {
		return []string{""}
	}
	sensitivity := func(name string) (level int) {
		for _, rule := range r.Plan.Rules {
			switch {
			case rule.Persona == name && rule.Kind == results.Private:
				level = max(level, 3)
			case slices.Contains(rule.SentBy, name):
				level = max(level, 2)
			case rule.Persona != name && name != "":
				level = max(level, 1)
			}
		}
		return level
	}
	slices.SortFunc(readers, func(a, b string) int { return cmp.Or(sensitivity(b)-sensitivity(a), strings.Compare(a, b)) })
	return slices.Compact(readers)
}

// checksWritesOn reports whether w writes keys that are then read on a route, to check or restore them.
func (r *PreparedRun) checksWritesOn(w workloads.Workload, read string) bool {
	config := r.Profile.Target
	write := config.Writes[w.Write]
	return w.Writes() && (w.ReadBack == read || write.RestoreFrom == read || write.StoredIn == read || slices.Contains(config.SeenBy(w.Write), read))
}

// probeRequests are what a persona sends on a route until one succeeds. A reply that preflight left in a cache
// could keep the run from leaking. So if the profile has rules against leaks, the first requests are for
// an unpopular key, and have a query parameter of their own. A route need accept neither.
func (r *PreparedRun) probeRequests(route, persona string) []target.Request {
	requests, number := r.sampleRequests(route), r.Profile.Personas.Number(persona)
	for i := range requests {
		requests[i].Persona = number
	}
	if len(r.Plan.Rules) == 0 {
		return requests
	}
	marked := func(request target.Request) target.Request {
		request.Query = []byte(strings.TrimPrefix(fmt.Sprintf("%s&cachedrill=preflight-%d", request.Query, number), "&"))
		return request
	}
	unpopular := requests[0]
	unpopular.Rank = r.unpopularRank(number)
	if unpopular.Rank == 0 || unpopular.Absent || len(unpopular.Path) > 0 {
		return append([]target.Request{marked(requests[0])}, requests...)
	}
	unpopular.ID = []byte(r.Profile.Catalog().ID(unpopular.Rank))
	return append([]target.Request{marked(unpopular), unpopular, marked(requests[0])}, requests...)
}

// unpopularRank is that of a key near the catalog's end which no workload names, or 0. Each persona has its own if there are enough.
func (r *PreparedRun) unpopularRank(persona int) int64 {
	const minKeysPerPersona = 10
	catalog := r.Profile.Catalog()
	rank := catalog.Len()
	if rank > minKeysPerPersona*int64(len(r.Profile.Personas)) {
		rank -= int64(persona)
	}
	for ; rank > 0; rank-- {
		id := catalog.ID(rank)
		if !slices.ContainsFunc(r.Profile.Workloads, func(w workloads.Workload) bool { return w.Key == id || slices.Contains(w.Keys, id) }) {
			break
		}
	}
	return rank
}

// sampleRequests picks keys of the route's own workloads, since a route need not serve
// every key. It prefers keys that exist: only those show the route's fields.
func (r *PreparedRun) sampleRequests(route string) []target.Request {
	var existing, absent []target.Request
	for _, w := range r.Profile.Workloads {
		if w.Read != route && !r.checksWritesOn(w, route) {
			continue
		}
		for _, request := range r.firstRequests(w) {
			if request.ShowsKey() {
				existing = append(existing, request)
			} else {
				absent = append(absent, request)
			}
		}
	}
	switch {
	case len(existing) > 0:
		return existing[:min(len(existing), keysPerRoute)]
	case len(absent) > 0:
		return absent[:min(len(absent), keysPerRoute)]
	}
	return []target.Request{{ID: []byte(r.Profile.Catalog().ID(1)), Rank: 1}}
}

func (r *PreparedRun) firstRequests(w workloads.Workload) (requests []target.Request) {
	if w.Type == workloads.Replay {
		for _, sample := range w.Samples() {
			request := target.Request{Client: []byte(w.Client)}
			dispatch.CopyRequest(&request, &sample)
			requests = append(requests, request)
		}
		return requests
	}
	stream := r.Stream(w, workloads.Share{})
	for range keysPerRoute {
		var next workloads.Request
		switch {
		case !stream.Next(&next):
		case w.AsksForAbsent():
			requests = append(requests, target.Request{ID: next.ID, Absent: true, Malformed: len(w.Malformed) > 0, Client: []byte(w.Client), Query: slices.Clone(next.Query)})
		default:
			requests = append(requests, target.Request{ID: next.ID, Rank: next.Rank, Client: []byte(w.Client), Query: slices.Clone(next.Query)})
		}
	}
	return requests
}
