package explore

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// A probe is a workload that reads one key at an even pace, at most once in a tick. So each of its cells in the
// recording is a single read, with its time and whether it hit. The ordinary traffic is left out of these trials,
// since it would take the very misses that they look for.

const (
	probesPerRoute, minProbes = 8, 3
	// maxProbeRate is one read in each tick of a run that lasts up to shortRun.
	maxProbeRate, shortRun = 10.0, 2 * time.Minute
	// leastProbeRate is for all probes together, if max_rate allows it.
	leastProbeRate = 15.0
	// probedRanks is how many of the least popular keys the probes choose from.
	probedRanks = 200
	// probeLead comes before the first probe. quietLead shows how the database's counter moves by itself.
	probeLead, quietLead = 200 * time.Millisecond, 1500 * time.Millisecond
	crossWait            = time.Second
	absentWatch          = 1500 * time.Millisecond

	writeAt, minWriteTrial, usualWriteTrial = 700 * time.Millisecond, 3 * time.Second, 5 * time.Second
)

// probeRoute is a read route, and how its ordinary traffic asks for it.
type probeRoute struct {
	name string
	// like has the persona, the client and the fixed query parameters of its first workload.
	like workloads.Workload
	// traffic is its ordinary peak, and rate what its probes may use together.
	traffic, rate float64
	// anyKey is set if it serves the whole catalog. Otherwise it is only known to serve the named keys.
	anyKey bool
	named  []string
}

func (r probeRoute) hasKeys() bool { return r.anyKey || len(r.named) > 0 }

// probePlanner lays out the measuring trials of one profile.
type probePlanner struct {
	profile *profile.Profile
	// routes has the busiest first.
	routes []probeRoute
	// writes has the first workload of each route that updates keys.
	writes []workloads.Workload
	// counter names the signal that counts the database's queries, if there is one.
	counter string
	// sureRate is the most that a trial's workloads may send, and probeRate what the probes take of that.
	sureRate, probeRate float64
	// taken counts the keys that probes have used, and so have left in the caches.
	taken, plans int
}

func newProbePlanner(allowance *Allowance) *probePlanner {
	p := allowance.Profile
	planner, plan := &probePlanner{profile: p}, p.Plan()
	for _, w := range allowance.Writes {
		known := slices.ContainsFunc(planner.writes, func(other workloads.Workload) bool { return other.Write == w.Write })
		if !w.Absent && p.Target.Writes[w.Write].Does() == target.Update && !known {
			planner.writes = append(planner.writes, w)
		}
	}
	for _, name := range allowance.Reads {
		planner.addRoute(name)
	}
	slices.SortStableFunc(planner.routes, func(a, b probeRoute) int { return cmp.Compare(b.traffic, a.traffic) })
	// Measuring is no stress test: a system that it overloaded would show nothing.
	planner.sureRate = allowance.sureRate()
	planner.probeRate = min(planner.sureRate, max(2*p.PeakRate(), leastProbeRate))
	planner.shareRate(planner.probeRate)
	for _, name := range []string{metric.DBQPS.Name, metric.DBDemand.Name} {
		signal, has := plan.Signal(name)
		if has && signal.Kind == results.Counter && !signal.CountsHits && signal.Resolution <= time.Second {
			planner.counter = name
		}
	}
	return planner
}

// addRoute leaves out a route that neither has traffic nor shows a write.
func (pl *probePlanner) addRoute(name string) {
	p := pl.profile
	traffic := slices.DeleteFunc(slices.Clone(p.Workloads), func(w workloads.Workload) bool { return w.Read != name })
	shows := slices.IndexFunc(pl.writes, func(w workloads.Workload) bool { return slices.Contains(p.Target.SeenBy(w.Write), name) })
	// A nightly job or a crawler does not make its route the main one.
	visitors := slices.DeleteFunc(slices.Clone(traffic), func(w workloads.Workload) bool { return w.Type == workloads.Scan || w.AsksForAbsent() })
	route := probeRoute{name: name, traffic: workloads.PeakRate(visitors, p.Catalog(), p.Duration, p.Scale())}
	switch {
	case len(traffic) == 0 && (shows < 0 || p.OnlyReadsBack(name)):
		return
	case len(traffic) == 0:
		route.anyKey = true
	default:
		route.like = workloads.Workload{Client: traffic[0].Client, Personas: traffic[0].Personas[:min(1, len(traffic[0].Personas))]}
		for parameter, values := range traffic[0].Query {
			if !slices.Contains(traffic[0].VariedQuery(), parameter) {
				if route.like.Query == nil {
					route.like.Query = map[string][]string{}
				}
				route.like.Query[parameter] = values
			}
		}
	}
	route.like.Read = name
	for _, w := range traffic {
		switch {
		case w.AsksForAbsent():
		case w.Type != workloads.HotKey:
			// A log whose paths show no ids leaves the profile with one key that stands for none.
			route.anyKey = p.Keys != nil || p.Catalog().Len() > 1
		case w.Key != "":
			route.named = append(route.named, w.Key)
		default:
			route.named = append(route.named, w.Keys...)
		}
	}
	slices.Sort(route.named)
	route.named = slices.Compact(route.named)
	pl.routes = append(pl.routes, route)
}

// shareRate goes by the ordinary traffic, since a route that gets little of it, such as an origin, may not bear much.
func (pl *probePlanner) shareRate(allowed float64) {
	// The rest is for the trickle and the writes.
	const forProbes, leastShare = 0.9, 0.15
	measured := pl.routes[:min(len(pl.routes), maxMeasuredRoutes)]
	var traffic, shares float64
	for _, route := range measured {
		traffic += route.traffic
	}
	share := func(route probeRoute) float64 { return max(route.traffic/cmp.Or(traffic, 1), leastShare) }
	for _, route := range measured {
		shares += share(route)
	}
	for i, route := range measured {
		measured[i].rate = min(forProbes*allowed*share(route)/shares, probesPerRoute*maxProbeRate)
	}
}

func (pl *probePlanner) slowDown() {
	for i := range pl.routes {
		pl.routes[i].rate /= 3
	}
}

// coldKeys returns up to n keys that are as unlikely to be cached as any: unpopular ones that no probe has read.
func (pl *probePlanner) coldKeys(route probeRoute, n int) (ids []string) {
	if !route.anyKey {
		return route.named[:min(n, len(route.named))]
	}
	catalog := pl.profile.Catalog()
	pool := min(catalog.Len(), probedRanks)
	// Another seed finds other keys, where an earlier exploration has left these cached.
	first := int64(pl.profile.Seed-1) % pool * 67
	for range min(int64(n), max(pool/int64(len(pl.routes)), 1)) {
		ids = append(ids, catalog.ID(catalog.Len()-((first+int64(pl.taken))%pool+pool)%pool))
		pl.taken++
	}
	return ids
}

// absentIDs returns none if there is no telling what an id looks like.
func (pl *probePlanner) absentIDs(n int, seed uint64) (ids []string) {
	p := pl.profile
	w := workloads.Workload{Name: "absent", Type: workloads.Enumeration, Rate: workloads.Rate(n), Arrivals: workloads.Even}
	for _, own := range p.Workloads {
		if own.Type == workloads.Enumeration {
			w.Pattern = cmp.Or(w.Pattern, own.Pattern)
		}
	}
	if w.Validate(p.Catalog(), time.Second) != nil {
		return nil
	}
	stream := w.Stream(workloads.Options{Catalog: p.Catalog(), Duration: time.Second, Seed: seed, Scale: 1})
	defer stream.Close()
	var request workloads.Request
	for stream.Next(&request) {
		ids = append(ids, string(request.ID))
	}
	return ids
}

// probePurpose is what a probe is there to show.
type probePurpose string

const (
	forLifetime probePurpose = "watch"
	forAbsent   probePurpose = "absent"
	forWrite    probePurpose = "written"
	// A read forFront is followed by one forBehind, of the same key on another route.
	forFront  probePurpose = "first"
	forBehind probePurpose = "second"
)

type probe struct {
	workloads.Workload
	purpose probePurpose
}

// probePlan is one measuring trial. Each of its phases begins at Duration, and lengthens it.
type probePlan struct {
	profile.Schedule
	planner       *probePlanner
	probes        []probe
	countsQueries bool
}

func (pl *probePlanner) newPlan() *probePlan {
	pl.plans++
	plan := &probePlan{planner: pl, Schedule: profile.Schedule{Duration: probeLead, Seed: pl.profile.Seed}}
	// A trickle of the ordinary traffic gives preflight a popular key to read in place of a probe's,
	// and tells the shop that its unpopular keys are not cached.
	for _, route := range pl.routes[:min(len(pl.routes), maxMeasuredRoutes)] {
		if route.anyKey {
			w := route.like
			w.SetDefaults()
			w.Name, w.Type, w.For = "trickle-"+route.name, workloads.Zipf, probeLead/2
			w.Rate, w.Arrivals = workloads.Rate(min(route.rate, 1.0/60)), workloads.Even
			plan.Workloads = append(plan.Workloads, w)
		}
	}
	return plan
}

func (p *probePlan) add(purpose probePurpose, route probeRoute, id string, at, length time.Duration, rate float64) {
	w := route.like
	w.SetDefaults()
	w.Name, w.Type, w.Key, w.Absent = fmt.Sprintf("%s-%s-%d", purpose, route.name, len(p.probes)+1), workloads.HotKey, id, purpose == forAbsent
	w.At, w.For, w.Rate, w.Arrivals = at, length, workloads.Rate(rate), workloads.Even
	p.probes, p.Workloads = append(p.probes, probe{w, purpose}), append(p.Workloads, w)
}

// poll has the keys share the route's rate. They start one after another, and their paces differ a little: then
// their reads meet an expiry at different moments, which narrows it down, and no balancer's turns keep step with them.
func (p *probePlan) poll(purpose probePurpose, route probeRoute, ids []string, length time.Duration) {
	fastest := maxProbeRate
	if length > shortRun-firstWatch {
		fastest = 1
	}
	for i, id := range ids {
		rate := min(route.rate/float64(len(ids)), fastest) * (1 - 0.023*float64(i))
		late := time.Duration(float64(i) / float64(len(ids)) / max(rate, 4) * float64(time.Second)).Round(time.Millisecond)
		p.add(purpose, route, id, p.Duration+late, length-late, math.Floor(rate*3600)/3600)
	}
}

// watch reads up to so many cold keys on each route, and fewer if it could not read each four times a second.
func (p *probePlan) watch(routes []int, keys int, length time.Duration) {
	for _, i := range routes {
		route := p.planner.routes[i]
		p.poll(forLifetime, route, p.planner.coldKeys(route, min(keys, max(int(route.rate/4), minProbes))), length)
	}
	p.Duration += length
}

// askForAbsent sends only a few reads, since some systems take an unknown id badly, as by ending the session.
func (p *probePlan) askForAbsent(routes []int) {
	const rateOfEach = 4
	before := len(p.probes)
	for _, i := range routes {
		route, n := p.planner.routes[i], 1
		// One slow read may be chance.
		if p.planner.profile.Target.Reads[route.name].Hit == nil && !p.countsQueries {
			n = 2
		}
		route.rate = min(route.rate, float64(n*rateOfEach))
		p.poll(forAbsent, route, p.planner.absentIDs(n, p.Seed+uint64(p.planner.plans*maxMeasuredRoutes+i)), absentWatch)
	}
	if len(p.probes) > before {
		p.Duration += absentWatch
	}
}

// crossRoutes reads a cold key on one route, and a second later on another. If it hits there, the first read filled that
// cache too. It leaves out the routes that the profile already relates, and the pairs for which there is no time.
func (p *probePlan) crossRoutes(routes []int, until time.Duration) {
	const keysPerPair = 2
	pl, at := p.planner, p.Duration
	reads := pl.profile.Target.Reads
	for _, i := range routes {
		for _, j := range routes {
			front, behind := pl.routes[i], pl.routes[j]
			related := reads[front.name].InFrontOf == behind.name || reads[behind.name].InFrontOf == front.name
			if i == j || related || !front.anyKey || !behind.anyKey {
				continue
			}
			rate := math.Floor(min(front.rate/2, behind.rate/2, maxProbeRate)*3600) / 3600
			gap := time.Duration(float64(time.Second) / rate).Truncate(time.Millisecond)
			for _, id := range pl.coldKeys(front, keysPerPair) {
				if at+crossWait+gap > until {
					return
				}
				p.add(forFront, front, id, at, gap, rate)
				p.add(forBehind, behind, id, at+crossWait, gap, rate)
				at += gap
				p.Duration = at + crossWait
			}
		}
	}
}

// write writes a few keys of each route at one moment, since on some systems each write clears the whole cache, and
// a later one would hide how long an earlier one takes. It reports false if no route could show a write.
func (p *probePlan) write(routes []int, length time.Duration) bool {
	const keysPerRoute = 2
	pl := p.planner
	var written []string
	shown := make([][]string, len(pl.routes))
	for _, w := range pl.writes {
		ids := slices.DeleteFunc(slices.Clone(w.Keys), func(id string) bool { return slices.Contains(written, id) })
		ids = ids[max(len(ids)-keysPerRoute, 0):]
		showing := slices.DeleteFunc(slices.Clone(routes), func(i int) bool {
			name := pl.routes[i].name
			return pl.profile.Target.Reads[name].Value == nil || !slices.Contains(pl.profile.Target.SeenBy(w.Write), name)
		})
		if len(ids) == 0 || len(showing) == 0 {
			continue
		}
		own := workloads.Workload{Name: w.Name, Type: workloads.Write, Write: w.Write, Client: w.Client, Personas: w.Personas, Keys: ids, At: writeAt}
		own.SetDefaults()
		p.Workloads, written = append(p.Workloads, own), append(written, ids...)
		for _, i := range showing {
			shown[i] = append(shown[i], ids...)
		}
	}
	// The writes fall into one second, and count toward max_rate beside the probes.
	share := min(max(pl.sureRate-float64(len(written)), 0.1)/pl.probeRate, 1)
	for i, ids := range shown {
		route := pl.routes[i]
		route.rate *= share
		p.poll(forWrite, route, ids, length-p.Duration)
	}
	p.Duration = length
	return len(written) > 0
}

// probeRead is one read that got the expected reply.
type probeRead struct {
	sent, took time.Duration
	// marked is set if the reply had the hit field.
	hit, marked bool
}

// probeReads is what became of one probe.
type probeReads struct {
	probe
	reads []probeRead
	// failed counts the other reads, and cause is that of one of them. unexpected counts those that a client
	// error, a redirect or a failed login ended, which no overload explains.
	failed, unexpected int
	cause              string
	counter            string
}

// readsIn finds each probe's reads in the cells. A cell has no finer time than its tick, but the plan says when the read was due.
func (p *probePlan) readsIn(recording *results.Recording) []probeReads {
	cells := map[string]map[time.Duration]results.Cell{}
	for cell := range recording.CellList().All() {
		name := recording.Plan.Workloads[cell.Workload].Name
		if cells[name] == nil {
			cells[name] = map[time.Duration]results.Cell{}
		}
		cells[name][cell.At] = *cell
	}
	var all []probeReads
	for _, probe := range p.probes {
		own := probeReads{probe: probe, counter: p.planner.counter}
		stream := probe.Stream(workloads.Options{Catalog: p.planner.profile.Catalog(), Duration: p.Duration, Seed: p.Seed, Scale: recording.Plan.Scale})
		var request workloads.Request
		for stream.Next(&request) {
			own.add(request.Due, cells[probe.Name][request.Due.Truncate(recording.Plan.Tick)])
		}
		stream.Close()
		all = append(all, own)
	}
	return all
}

func (p *probeReads) add(due time.Duration, cell results.Cell) {
	if cell.Due > 0 && cell.Sent == cell.Due && cell.Errors()+cell.Degraded+cell.NoValue == 0 {
		// A model's hit may take no time at all, and 0 would mean unknown.
		p.reads = append(p.reads, probeRead{due + cell.Lag.Max, max(cell.Service.Max, time.Microsecond), cell.Hits == cell.Sent, cell.HitField > 0})
		return
	}
	if cell.Due > 0 {
		p.failed++
	}
	for cause := range cell.Causes {
		p.cause = max(p.cause, cause)
		if cell.Unexpected > 0 && !strings.HasPrefix(cause, "status 5") || strings.HasPrefix(cause, "login") {
			p.unexpected++
		}
	}
}

// readsFor picks the probes of one route and purpose.
func readsFor(all []probeReads, route string, purpose probePurpose) []probeReads {
	return slices.DeleteFunc(slices.Clone(all), func(p probeReads) bool { return p.Read != route || p.purpose != purpose })
}
