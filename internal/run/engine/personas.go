package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// personaTrial is what preflight saw of a read route as one persona.
type personaTrial struct {
	persona string
	RouteProbe
}

// readersOf lists who reads a route, with "" for requests without a persona. Those come
// first whose reply others must not get: if preflight does fill a cache, that shows a leak and hides none.
func (c *PreparedRun) readersOf(route string) []string {
	var readers []string
	for _, w := range c.profile.Workloads {
		if w.Read == route && len(w.Personas) == 0 {
			readers = append(readers, "")
		} else if w.Read == route {
			readers = append(readers, w.Personas...)
		}
	}
	if len(readers) == 0 {
		readers = c.checkersOn(route)
	}
	if len(readers) == 0 {
		return []string{""}
	}
	exposure := func(name string) (most int) {
		for _, rule := range c.Plan.Rules {
			switch {
			case rule.Persona == name && rule.Kind == results.Private:
				most = max(most, 3)
			case slices.Contains(rule.SentBy, name):
				most = max(most, 2)
			case rule.Persona != name && name != "":
				most = max(most, 1)
			}
		}
		return most
	}
	slices.SortFunc(readers, func(a, b string) int { return cmp.Or(exposure(b)-exposure(a), strings.Compare(a, b)) })
	return slices.Compact(readers)
}

// trialRequests are what a persona tries on a route until one succeeds. A reply that preflight
// left in a cache could keep the run from leaking, so where leaks are looked for, it first
// asks for an unpopular key with a parameter of its own. A route need accept neither.
func (c *PreparedRun) trialRequests(route, persona string) []target.Request {
	requests, number := c.sampleRequests(route), c.profile.Personas.Number(persona)
	for i := range requests {
		requests[i].Persona = number
	}
	if len(c.Plan.Rules) == 0 {
		return requests
	}
	marked := func(request target.Request) target.Request {
		request.Query = []byte(strings.TrimPrefix(fmt.Sprintf("%s&cachedrill=preflight-%d", request.Query, number), "&"))
		return request
	}
	spare := requests[0]
	spare.Rank = c.spareRank(number)
	if spare.Rank == 0 || spare.Absent || len(spare.Path) > 0 {
		return append([]target.Request{marked(requests[0])}, requests...)
	}
	spare.ID = []byte(c.profile.Catalog().ID(spare.Rank))
	return append([]target.Request{marked(spare), spare, marked(requests[0])}, requests...)
}

// spareRank is that of a key near the catalog's end which no workload names, or 0. Each persona has its own if there are plenty.
func (c *PreparedRun) spareRank(persona int) int64 {
	const plenty = 10
	catalog := c.profile.Catalog()
	rank := catalog.Len()
	if rank > plenty*int64(len(c.profile.Personas)) {
		rank -= int64(persona)
	}
	for ; rank > 0; rank-- {
		id := catalog.ID(rank)
		if !slices.ContainsFunc(c.profile.Workloads, func(w workloads.Workload) bool { return w.Key == id || slices.Contains(w.Keys, id) }) {
			break
		}
	}
	return rank
}

// tryReaders tries a read route as each of its readers, and returns the first one's trial.
func (c *PreparedRun) tryReaders(index int, route string) (RouteProbe, error) {
	var first RouteProbe
	var broken results.RuleSet
	for i, persona := range c.readersOf(route) {
		trial, err := c.tryRoute(index, route, c.trialRequests(route, persona))
		if i == 0 {
			first = trial
		}
		if err != nil && persona != "" && !trial.Reply.Unsent {
			mistake := problem.All(err)[0]
			err = problem.At(mistake.Key, "as %s, %s", persona, mistake.Message)
		}
		if err != nil {
			return first, err
		}
		if persona != "" {
			c.personaTrials = append(c.personaTrials, personaTrial{persona, trial})
		}
		broken = broken.Or(trial.Reply.Search.Broken)
	}
	if broken.Any() {
		c.warnf("preflight's own reads on the route %s already broke %s", route, c.ruleNames(broken))
	}
	return first, nil
}

func (c *PreparedRun) ruleNames(rules results.RuleSet) string {
	var names []string
	for i, rule := range c.Plan.Rules {
		if rules.Has(i) {
			names = append(names, rule.String())
		}
	}
	return strings.Join(names, ", ")
}

// describePersonas names headers and rules, but none of their texts.
func (c *PreparedRun) describePersonas() report.Section {
	section := report.Section{Title: "Personas"}
	for _, name := range c.profile.Personas.Names() {
		parts := []string{"no headers of its own"}
		if headers := c.profile.Personas[name].Headers; len(headers) > 0 {
			parts[0] = "sets " + strings.Join(slices.Sorted(maps.Keys(headers)), ", ")
		}
		var confirmed results.RuleSet
		for _, t := range c.personaTrials {
			if t.persona == name {
				confirmed = confirmed.Or(t.Reply.Search.Confirmed)
				parts = append(parts, fmt.Sprintf("%s: %s", t.Route, cmp.Or(t.Reply.Problem(), target.StatusCause(t.Reply.Status))))
			}
		}
		for i, rule := range c.Plan.Rules {
			if rule.Persona != name {
				continue
			}
			text := fmt.Sprintf("%s.%d", rule.Kind, rule.Index)
			if confirmed.Has(i) {
				text += " found"
			} else if rule.Kind != results.NeverSees {
				text += " NOT found (a run that never finds it cannot pass)"
			}
			parts = append(parts, text)
		}
		section.Facts = append(section.Facts, report.Fact{Subject: name, Text: strings.Join(parts, "; ")})
	}
	return section
}

// describeVariety says in what a workload's requests differ, besides their keys.
func describeVariety(w workloads.Workload) (text string) {
	if len(w.Personas) > 0 {
		text += ", as " + strings.Join(slices.Compact(slices.Sorted(slices.Values(w.Personas))), "/")
	}
	if len(w.Query) > 0 {
		text += ", with the query " + strings.Join(slices.Sorted(maps.Keys(w.Query)), " and ")
	}
	return text
}

// checkersOn lists as whom a route is read for the sake of written keys.
func (c *PreparedRun) checkersOn(route string) (personas []string) {
	for _, w := range c.profile.Workloads {
		if w.Writes() && (w.ReadBack == route || c.readsBack(route, w.Write)) {
			personas = append(personas, c.profile.OwnersOf(w)[0].Persona)
		}
	}
	return personas
}
