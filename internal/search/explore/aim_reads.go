package explore

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/workloads"
)

// maxAimedRoutes is how many of the busiest routes get each aim.
const maxAimedRoutes = 3

// forRoutes makes sketches for each of the busiest routes, and takes them in turn.
func (a *aimer) forRoutes(sketches func(routeShare) []*sketch) []*sketch {
	var lists [][]*sketch
	for _, r := range a.routes[:min(len(a.routes), maxAimedRoutes)] {
		lists = append(lists, sketches(r))
	}
	return inTurn(lists)
}

// burstOn is the most that one aim sends to a route. One that the ordinary traffic spares, such as an origin, gets less.
func (a *aimer) burstOn(r routeShare) float64 { return a.rateFor(0.8) * r.share / a.routes[0].share }

// pressure is a trial in which one more workload runs for as long as the bounds need.
func (a *aimer) pressure(w workloads.Workload) *sketch {
	return a.sketch().add(w).until(calm + a.sustained())
}

func (a *aimer) popular(count int) (ids []string) {
	for rank := range min(int64(count), a.catalog.Len()) {
		ids = append(ids, a.catalog.ID(rank+1))
	}
	return ids
}

// hottest is the key that the ordinary traffic reads most, as a list of one.
func (a *aimer) hottest() []string {
	// The first of many keys gets about a tenth of a zipf workload's reads.
	ids, most := a.popular(1), a.usual/10
	for _, w := range a.Traffic {
		named := w.Keys
		if len(named) == 0 {
			named = []string{w.Key}
		}
		rate := workloads.PeakRate([]workloads.Workload{w}, a.catalog, a.p.Duration, 1) / float64(len(named))
		if w.Type == workloads.HotKey && !w.Absent && rate > most {
			ids, most = named[:1], rate
		}
	}
	return ids
}

// rare returns keys that are unlikely to be cached. The very last are not, as measuring reads those.
func (a *aimer) rare(count int) (ids []string) {
	last := a.catalog.Len() - a.catalog.Len()/3
	for rank := last; rank > max(last-int64(count), 0); rank-- {
		ids = append(ids, a.catalog.ID(rank))
	}
	return ids
}

const herdAim = "a burst of reads as a copy expires"

// whyNoHerdShows is empty if a burst on the main route is known to meet a miss: its copy can be made to go or be waited for, or a rare key has none.
func (a *aimer) whyNoHerdShows() string {
	main := a.m.Route(a.routes[0].name)
	_, lifetime, known := main.Expiry()
	if known && lifetime <= maxWait || len(a.removers(1))+len(a.updates) > 0 || main.FillTime > 0 {
		return ""
	}
	return "no read was seen to miss, and no copy expires soon enough to wait for; add expire or flush to explore.faults, or name a key in a write workload"
}

// herds hold a burst on one key while its copy goes: by its own expiry, by a fault, or by a write. The last begins on a key without a copy.
func (a *aimer) herds() []*sketch {
	return a.forRoutes(func(r routeShare) (sketches []*sketch) {
		after := calm + 2*a.fillTime()
		burst := func(ids []string) *sketch {
			// An ordinary read or two come first, so that the burst does not begin with a miss.
			crowd := r.readsKeys("crowd", ids, min(sparseReads, a.burstOn(r)), 0)
			crowd.Stages = []workloads.Stage{{Rate: crowd.Rate, Over: time.Second}, {Rate: roundRate(a.burstOn(r))}}
			return a.sketch().add(crowd).until(calm + after)
		}
		hot := a.hottest()
		for _, remover := range a.removers(2) {
			sketches = append(sketches, burst(hot).inject(remover, hot, calm+time.Second, 0))
		}
		if len(a.updates) > 0 {
			w := writable{a.updates[0].like, a.updates[0].ids[:1]}
			sketches = append(sketches, burst(w.ids).write(w, calm+time.Second, 0))
		}
		sketches = append(sketches, a.sketch().add(r.readsKeys("crowd", a.rare(1), a.burstOn(r), calm)).until(calm+after))
		// The copy's age is not known, but whatever it is, the copy expires within one lifetime.
		_, lifetime, known := a.m.Route(r.name).Expiry()
		switch {
		case known && lifetime <= shortWait:
			return slices.Insert(sketches, 0, burst(hot).until(lifetime+after))
		case known && lifetime <= maxWait:
			return append(sketches, burst(hot).until(lifetime+after))
		}
		return sketches
	})
}

func (a *aimer) hotKey() []*sketch {
	return a.forRoutes(func(r routeShare) []*sketch {
		return []*sketch{a.pressure(r.readsKeys("hot", a.hottest(), a.burstOn(r), calm))}
	})
}

// needNotFound keeps a status that merely differs from 404 from being reported as an outage.
func (a *aimer) needNotFound() need {
	main := a.routes[0].name
	reason := "the route " + main + " answers an unknown id with a status that would count as an error; add it to those that the route expects"
	return need{!a.m.Route(main).RefusesUnknownIDs, reason, "target.reads." + main + ".expect"}
}

// guesses names its client, so that a rate limit may turn it away.
func (a *aimer) guesses(r routeShare, name string) workloads.Workload {
	w := r.reads(name, workloads.Enumeration, a.burstOn(r), calm)
	w.Client = name
	return w
}

// unknownIDs asks for ids that never repeat, which no cache can remember, and for one again and again.
func (a *aimer) unknownIDs() []*sketch {
	return a.forRoutes(func(r routeShare) []*sketch {
		if a.m.Route(r.name).RefusesUnknownIDs {
			return nil
		}
		sketches := []*sketch{a.pressure(a.guesses(r, "guesses"))}
		var first workloads.Request
		stream := a.guesses(r, "guesses").Stream(workloads.Options{Catalog: a.catalog, Seed: a.p.Seed, Duration: time.Hour})
		defer stream.Close()
		if !stream.Next(&first) {
			return sketches
		}
		deadLink := r.readsKeys("dead-link", []string{string(first.ID)}, a.burstOn(r), calm)
		deadLink.Absent = true
		if a.m.Route(r.name).CachesNotFound == No {
			return slices.Insert(sketches, 0, a.pressure(deadLink))
		}
		return append(sketches, a.pressure(deadLink))
	})
}

func (a *aimer) malformedIDs() []*sketch {
	return a.forRoutes(func(r routeShare) []*sketch {
		w := a.guesses(r, "malformed")
		for _, flaw := range []workloads.Flaw{workloads.WrongLength, workloads.WrongAlphabet, workloads.WrongNamespace, workloads.OutOfRange, workloads.FutureTimestamp} {
			one := w
			one.Malformed = []workloads.Flaw{flaw}
			if one.Validate(a.catalog, calm+time.Second) == nil {
				w.Malformed = append(w.Malformed, flaw)
			}
		}
		if len(w.Malformed) == 0 || a.m.Route(r.name).RefusesUnknownIDs {
			return nil
		}
		return []*sketch{a.pressure(w)}
	})
}

// scans last twice as long as other pressure, since the popular keys are pushed out only once the cache is full.
func (a *aimer) scans() []*sketch {
	return a.forRoutes(func(r routeShare) []*sketch {
		scan := r.reads("scan", workloads.Scan, a.rateFor(0.5)*r.share/a.routes[0].share, calm)
		scan.Repeat = true
		return []*sketch{a.pressure(scan).until(calm + 4*calm)}
	})
}

func (a *aimer) needHTTP() need {
	return need{!a.p.TargetIsCache(), "only an HTTP request has a query", "target.url"}
}

// junkQueries is a link in a newsletter: one page, with a tracking parameter that differs for each reader.
func (a *aimer) junkQueries() []*sketch {
	return a.forRoutes(func(r routeShare) []*sketch {
		w := r.readsKeys("campaign", a.popular(1), a.burstOn(r), calm)
		w.Query = map[string][]string{"utm_content": {"${random}"}}
		return []*sketch{a.pressure(w)}
	})
}

// surges fill max_rate with more of the same visitors, then with visitors who want anything at all, and last by a slow rise.
func (a *aimer) surges() []*sketch {
	const length = 4 * time.Second
	spare := a.MaxRate - a.usual
	surge := a.routes[0].reads("surge", workloads.Zipf, spare, calm)
	surge.For = length
	wide, rising := surge, surge
	wide.Exponent = 0
	rising.Rate, rising.For, rising.Stages = 0, 2*length, []workloads.Stage{{Rate: surge.Rate, Over: 2 * length}}
	var sketches []*sketch
	for _, w := range []workloads.Workload{surge, wide, rising} {
		sketches = append(sketches, a.sketch().add(w).until(calm+w.For+a.recovery()))
	}
	return sketches
}

func (a *aimer) needExpiry() need {
	_, lifetime, known := a.m.Main().Expiry()
	met := known && lifetime <= maxWait || len(a.faultsWith(fault.ExpiresEntries)) > 0
	return need{met, "no copy expires soon enough to wait for; allow the fault expire", "explore.faults"}
}

// filledTogether fills the popular keys at once, as a deploy or a warming job would, and is there in force when they all expire.
func (a *aimer) filledTogether() (sketches []*sketch) {
	r := a.routes[0]
	rate := a.burstOn(r)
	count := int(min(rate, 1000))
	from, to, known := a.m.Route(r.name).Expiry()
	if known && to <= maxWait {
		// The keys are filled over a few seconds, so that filling them is gentler than what follows.
		const filling = 2 * time.Second
		k, ids := a.sketch(), a.rare(max(count, 1))
		for _, remover := range a.removers(1) {
			k.inject(remover, ids, calm, 0)
		}
		fill := r.readsKeys("warming", ids, rate, calm)
		fill.For = filling
		sketches = append(sketches, k.add(fill).add(r.readsKeys("visitors", ids, rate, calm+max(from-calm, filling))).until(calm+filling+to+calm))
	}
	for _, expiry := range a.faultsWith(fault.ExpiresEntries) {
		ids := a.popular(max(count, 1))
		k := a.sketch().add(r.readsKeys("visitors", ids, rate, 0)).inject(expiry, ids, 2*calm, 0)
		sketches = append(sketches, k.until(2*calm+a.recovery()))
	}
	return sketches
}

// twoVisitors lets each persona be the first to ask for pages of its own, so that the copies are that visitor's. Then everyone asks for all of them.
func (a *aimer) twoVisitors() []*sketch {
	const pagesEach = 2
	names := a.p.Personas.Names()
	return a.forRoutes(func(r routeShare) (sketches []*sketch) {
		visit := func(k *sketch, ids []string) *sketch {
			rate := min(a.rateFor(0.5)/float64(len(names)+1), denseReads)
			for i, name := range names {
				own := a.routeOf(name, r)
				first := own.readsKeys("first", []string{ids[i*pagesEach%len(ids)]}, rate, calm+50*time.Millisecond)
				first.For, first.Arrivals = time.Second-50*time.Millisecond, workloads.Even
				k.add(first).add(own.readsKeys("later", ids, rate, calm+time.Second))
			}
			anonymous := routeShare{name: r.name}
			return k.add(anonymous.readsKeys("anonymous", ids, rate, calm+time.Second)).until(2*calm + time.Second)
		}
		// The pages between the personas' own are first asked for by whoever comes.
		ids := a.rare(pagesEach * len(names))
		sketches = append(sketches, visit(a.sketch(), ids))
		for _, remover := range a.removers(2) {
			sketches = append(sketches, visit(a.sketch().inject(remover, ids, calm, 0), ids))
		}
		_, lifetime, known := a.m.Route(r.name).Expiry()
		if known && lifetime <= maxWait {
			sketches = append(sketches, visit(a.sketch(), ids).until(2*calm+lifetime))
		}
		return sketches
	})
}

// routeOf is the wanted route as a persona reads it. One that the profile sends only to other routes may be refused there, and keeps to its own.
func (a *aimer) routeOf(persona string, wanted routeShare) routeShare {
	route := routeShare{name: wanted.name, like: workloads.Workload{Personas: []string{persona}}}
	for _, w := range a.Traffic {
		if slices.Contains(w.Personas, persona) {
			route.name = w.Read
			if w.Read == wanted.name {
				break
			}
		}
	}
	return route
}
