package assertions

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

const maxLeaks = 20

func validateLeaks(a Assertion, plan results.Plan, problems *problem.List) {
	if a.Max != nil && a.Max.Unit == Ratio && a.Max.Value >= 1 {
		problems.Addf("max", "leaks is never over %s, so this cannot fail; write max: 0", a.Max)
	}
	if len(plan.Rules) == 0 {
		if !slices.ContainsFunc(plan.Workloads, func(w results.Workload) bool { return a.filter().KeepsReads(w) && tellsKeysApart(plan, w.Route) }) {
			problems.Addf("metric", `nothing says what a leak is; give a persona private, must_see or never_sees, or give the read route "id"`)
		}
		return
	}
	for _, rule := range plan.Rules {
		reads := func(w results.Workload) bool { return w.SendsAs(rule.Persona) }
		switch {
		case !slices.ContainsFunc(plan.Workloads, reads):
			problems.Addf("metric", "no workload is sent as %s, so %s cannot be tested; add personas: [%[1]s] to a workload, or remove the persona", rule.Persona, rule)
			return
		case !slices.ContainsFunc(plan.Workloads, func(w results.Workload) bool { return sendsAsOther(w, rule.Persona) }):
			problems.Addf("metric", "only %s reads anything, so nothing can leak; add a second persona, or a workload without any", rule.Persona)
			return
		}
	}
	if !rulesInScope(a, plan).Any() {
		problems.Addf("metric", "no persona's rule bears on the requests in this scope, so it cannot be tested; select a route that several personas read")
	}
}

// tellsKeysApart reports whether a reply on the route could give itself away as another key's, by its id or by a written value.
func tellsKeysApart(plan results.Plan, route string) bool {
	return plan.ReadRoute(route).ID || slices.ContainsFunc(plan.Workloads, func(w results.Workload) bool {
		return w.Writes && slices.Contains(metric.SeenBy(plan, w), route)
	})
}

func sendsAsOther(w results.Workload, persona string) bool {
	return !w.Writes && (len(w.Personas) == 0 || slices.ContainsFunc(w.Personas, func(name string) bool { return name != persona }))
}

func (a Assertion) selectsAll() bool { return a.Workload == "" && a.Read == "" }

// rulesInScope has the rules that the selected workloads are meant to test.
func rulesInScope(a Assertion, plan results.Plan) (rules results.RuleSet) {
	for _, w := range plan.Workloads {
		if !a.filter().KeepsReads(w) {
			continue
		}
		for i, rule := range plan.Rules[:min(len(plan.Rules), results.MostRules)] {
			if rule.Kind != results.Private {
				rules.Set(i, w.SendsAs(rule.Persona))
				continue
			}
			ownerReadsRoute := slices.ContainsFunc(plan.Workloads, func(other results.Workload) bool {
				return other.Route == w.Route && other.SendsAs(rule.Persona)
			})
			rules.Set(i, sendsAsOther(w, rule.Persona) && (ownerReadsRoute || a.selectsAll()))
		}
	}
	return rules
}

// A run without leaks shows nothing unless a careless cache would have leaked. If alice reads
// only key 1 and bob only key 2, no cache can mix them up. So a pass needs each rule to fit the
// target (alice saw her own text), and to have been tested (bob then asked for the same address).
func judgeLeaks(t *evaluation) {
	onlyKeys := len(t.rec.Plan.Rules) == 0
	if reason := t.untestedRule(); reason != "" {
		t.doubt(reason)
	}
	t.leaks = t.leaksIn(t.scope)
	t.judgeRequests(func(f finding, interval scope, c results.Counts) finding {
		p, when := c.Privacy, between(f.when)
		if p.Searched == 0 && onlyKeys {
			f.reason = "no reply " + when + ` could have been told from another key's; give the read route "id"`
			return f
		}
		if p.Searched == 0 {
			f.reason, f.evidence = "no samples: no reply came "+when, []string{describeCounts(c), topCauses(c.Causes)}
			return f
		}
		fr := t.fraction(interval)
		if t.unit() == Number {
			fr.of = 1
		}
		f.verdict, f.value, f.explained = Pass, new(fr.plus(0)), true
		f.reason = fmt.Sprintf("%s of %s replies showed what their viewer may not see", units.Count(p.Leaks), units.Count(p.Searched))
		f.evidence = []string{units.Count(p.Chances) + " of them were for an address at which a careless cache would have leaked"}
		if onlyKeys {
			f.reason, f.evidence = fmt.Sprintf("%s of %s replies were another key's", units.Count(p.Leaks), units.Count(p.Searched)), nil
		}
		switch {
		case t.tooHigh(*f.value):
			f.verdict, f.evidence = Fail, nil
			for _, leak := range t.leaksIn(interval) {
				f.evidence = append(f.evidence, leak.Text)
			}
		case p.Unreadable > 0:
			f.verdict = Inconclusive
			f.reason = fmt.Sprintf("the bodies of %s replies could not be uncompressed and searched; send Accept-Encoding: gzip, or none", units.Count(p.Unreadable))
		case p.Chances == 0 && t.width() > 0 && !onlyKeys:
			f.verdict, f.reason = Inconclusive, "no reply "+when+" was for an address that someone else had been shown"
		}
		return f
	})
}

// untestedRule says why the absence of leaks would mean nothing, or is empty.
func (t *evaluation) untestedRule() string {
	plan := t.rec.Plan
	if len(plan.Rules) == 0 {
		return untestedKeys(t.rec)
	}
	inScope, tested := rulesInScope(t.Assertion, plan), t.total(t.scope).Privacy.Tested
	confirmed := t.load.total(t.wholeRun()).Privacy.Confirmed
	// One route need not show all that a persona has, so a part of the load has to test only one rule of each.
	covered := map[string]bool{}
	for i, rule := range plan.Rules {
		covered[rule.Persona] = covered[rule.Persona] || tested.Has(i) && !t.selectsAll()
	}
	for i, rule := range plan.Rules {
		switch {
		case !inScope.Has(i) || confirmed.Has(i):
		case rule.Kind == results.Private:
			return fmt.Sprintf("%s never saw its own text %s, so nobody else could; check the text, and that the login still works", rule.Persona, rule)
		case rule.Kind == results.MustSee:
			return fmt.Sprintf("no reply to %s had anything at %s; correct %s", rule.Persona, rule.Field, rule)
		}
	}
	for i, rule := range plan.Rules {
		if inScope.Has(i) && !tested.Has(i) && !covered[rule.Persona] {
			return fmt.Sprintf("%s was never put to the test: %s", rule, whyUntested(rule))
		}
	}
	return t.untestedRoute()
}

// untestedKeys is for a run without rules, in which only another key's reply is a leak. That takes two keys.
func untestedKeys(rec *results.Recording) string {
	keys := map[string]bool{}
	for _, w := range rec.Writes {
		if w.Outcome == results.Acknowledged {
			keys[w.Key] = true
		}
	}
	if len(keys) == 0 && !slices.ContainsFunc(rec.Plan.Reads, func(r results.ReadRoute) bool { return r.ID }) {
		return `no write was acknowledged, so no reply could have been told from another key's; give the read route "id"`
	}
	for hot := range rec.HotKeyList().All() {
		if len(keys) >= 2 {
			break
		}
		for _, read := range hot.Reads {
			keys[read.Key] = true
		}
	}
	if len(keys) < 2 {
		return "the run used only one key, so no reply could have been another's; read more keys"
	}
	return ""
}

// untestedRoute keeps one route from vouching for another. A cache that a harmless page
// reached first shows nobody their own text, and looks just like a route that has none.
func (t *evaluation) untestedRoute() string {
	plan := t.rec.Plan
	read, tested := map[string]bool{}, map[string]bool{}
	for cell := range t.cells(t.scope) {
		w := plan.Workloads[cell.Workload]
		read[w.Route] = read[w.Route] || !w.Writes && len(w.Personas) > 0
		tested[w.Route] = tested[w.Route] || cell.Privacy.Tested.Any()
	}
	for _, w := range plan.Workloads {
		if read[w.Route] && !tested[w.Route] {
			return fmt.Sprintf("personas read the route %s, but no rule was put to the test there; add a rule for what it shows, "+
				"let no request without a persona fill its cache first, or select the other routes with read", w.Route)
		}
	}
	return ""
}

func whyUntested(rule results.Rule) string {
	const remedy = "; give the personas the same few keys and the same query"
	switch rule.Kind {
	case results.Private:
		return "nobody else got an answer for an address at which " + rule.Persona + " had seen the text" + remedy
	case results.MustSee:
		return rule.Persona + " got no answer for an address at which someone else had seen another value" + remedy + ", and headers that change the value"
	}
	return rule.Persona + " got no answer for an address at which the request that could plant the text was seen to miss the cache" + remedy + ", give the route a hit test, and let entries expire during the run"
}

// leaksIn lists the selected workloads' leaks that reach into a scope, the commonest first.
func (t *evaluation) leaksIn(s scope) []Leak {
	plan := t.rec.Plan
	var found []results.Leak
	for _, leak := range t.rec.Leaks {
		if t.selected.Has(leak.Workload) && slices.ContainsFunc(s, func(piece results.Span) bool { return leak.First < piece.To && leak.Last >= piece.From }) {
			found = append(found, leak)
		}
	}
	slices.SortStableFunc(found, func(a, b results.Leak) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.First, b.First))
	})
	var leaks []Leak
	for _, leak := range found[:min(len(found), maxLeaks)] {
		next := Leak{Leak: leak, Route: plan.Workloads[leak.Workload].Route}
		if leak.Rule == results.AnotherKey {
			next.Text = describeStray(leak, plan)
		} else {
			next.Broke, next.Text = plan.Rules[leak.Rule], describeLeak(leak, plan)+": "+detailLeak(leak, plan)
		}
		leaks = append(leaks, next)
	}
	return leaks
}

// unboundedLeaks is a note on leaks that no assertion looks at, or is empty.
func unboundedLeaks(rec *results.Recording, list []Assertion) string {
	leak, found := find(rec.Leaks, func(l results.Leak) bool { return l.Rule != results.AnotherKey })
	if !found || slices.ContainsFunc(list, func(a Assertion) bool { return a.Metric == metric.Leaks.Name }) {
		return ""
	}
	return describeLeak(leak, rec.Plan) + ", and no assertion bounds that; add {metric: leaks, max: 0}"
}

// Leak is one kind of leak. Its counts and times are those of the whole run.
type Leak struct {
	results.Leak
	Route string
	// Broke is empty if the reply was another key's.
	Broke results.Rule
	// Text says all of it in one line.
	Text string
}

// describeLeak says who saw whose, and where.
func describeLeak(l results.Leak, plan results.Plan) string {
	viewer, rule := l.Viewer, plan.Rules[l.Rule]
	if viewer == "" {
		viewer = "a visitor without a persona"
	}
	what := l.Owner + "'s private text"
	switch {
	case rule.Kind == results.MustSee && l.Owner != "":
		what = fmt.Sprintf("%s's value at %s", l.Owner, rule.Field)
	case rule.Kind == results.MustSee:
		what = "a wrong value at " + rule.Field
	case rule.Kind == results.NeverSees && l.Owner != "":
		what = "a forbidden text that " + l.Owner + " sends"
	case rule.Kind == results.NeverSees:
		what = "a forbidden text"
	}
	switch {
	case l.Seen != "" && rule.Pattern:
		what += fmt.Sprintf(" (%s)", metric.Quote(l.Seen))
	case l.Seen != "":
		what += fmt.Sprintf(" (%s, not %s)", metric.Quote(l.Seen), metric.Quote(rule.Quote))
	}
	if l.InHeaders == l.Count {
		what += " in a header"
	}
	return fmt.Sprintf("%s saw %s on the route %s", viewer, what, plan.Workloads[l.Workload].Route)
}

// detailLeak gives the rule, the counts, the times and an example.
func detailLeak(l results.Leak, plan results.Plan) string {
	parts := []string{fmt.Sprintf("%s broken %s times from %s to %s", plan.Rules[l.Rule], units.Count(l.Count), units.Moment(l.First), units.Moment(l.Last))}
	if l.Count == 1 {
		parts[0] = fmt.Sprintf("%s broken once, at %s", plan.Rules[l.Rule], units.Moment(l.First))
	}
	if l.Hits+l.Misses > 0 {
		parts = append(parts, units.Count(l.Hits)+" from the cache")
	}
	return fmt.Sprintf("%s, first for %.80q with status %d", strings.Join(parts, ", "), l.Key, l.Status)
}

// RuleName is the profile key of the rule that was broken, or "another key".
func (l Leak) RuleName() string {
	if l.Rule == results.AnotherKey {
		return "another key"
	}
	return l.Broke.String()
}

// strayDoubts keeps a run from passing if a reply was another key's, unless a bound on leaks says how many may be.
// A bound on errors does not: 1% of them is a usual allowance, and nobody means it for someone else's page.
func strayDoubts(rec *results.Recording, list []Assertion) []string {
	for _, leak := range rec.Leaks {
		bounded := slices.ContainsFunc(list, func(a Assertion) bool {
			return a.Metric == metric.Leaks.Name && a.filter().KeepsReads(rec.Plan.Workloads[leak.Workload])
		})
		if leak.Rule == results.AnotherKey && !bounded {
			return []string{describeStray(leak, rec.Plan) + "; to have that fail the run, add {metric: leaks, max: 0}"}
		}
	}
	return nil
}

// describeStray gives the count, the times, and the first reply as an example.
func describeStray(l results.Leak, plan results.Plan) string {
	how := "by its id"
	if l.Stray.Value != "" {
		how = "with the value " + metric.Quote(l.Stray.Value) + " that was written there"
	}
	return fmt.Sprintf("%s on the route %s got another key's reply %s: the first, of %s, got that of %s, %s", units.Counted(l.Count, "read"),
		plan.Workloads[l.Workload].Route, between(results.Span{From: l.First, To: l.Last}), metric.Quote(l.Key), metric.Quote(l.Stray.Of), how)
}
