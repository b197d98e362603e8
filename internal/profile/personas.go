package profile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// checkPersonas comes before the target is checked, whose routes are compiled for each persona.
func (p *Profile) checkPersonas() error {
	var problems problem.List
	if err := p.Personas.Validate(p.Target, p.TargetInputs()); err != nil {
		return problem.Under("personas", err)
	}
	for _, text := range p.privateTexts() {
		p.Secrets().Add(p.expanded(text))
	}
	names := p.Personas.Names()
	for _, name := range names {
		if !validName.MatchString(name) {
			problems.Addf("personas."+name, "%q cannot be a name; use up to 100 letters, digits, - and _", name)
		}
	}
	for i, w := range p.Workloads {
		for j, name := range w.Personas {
			key := fmt.Sprintf("workloads.%d.personas.%d", i, j)
			switch _, known := p.Personas[name]; {
			case len(names) == 0:
				problems.Addf(key, `there is no persona %q; describe it at the top level, as in personas: {anna: {headers: {Cookie: "${env:ANNA}"}}}`, name)
			case !known:
				problems.Addf(key, "there is no persona %q; %s", name, problem.Suggest(name, names))
			}
		}
	}
	return problems.Err()
}

// privateTexts are the personas' private texts, as the profile has them. One that is
// part of a persona's name is left out, since every report shows that.
func (p *Profile) privateTexts() []string {
	names := p.Personas.Names()
	var texts []string
	for _, name := range names {
		for _, text := range p.Personas[name].Private {
			if !slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, text) }) {
				texts = append(texts, text)
			}
		}
	}
	return texts
}

func (p *Profile) plannedRules() []results.Rule {
	rules := p.Personas.Rules(p.Secrets().Env)
	for i := range rules {
		rules[i].Field = p.Secrets().Redact(rules[i].Field)
	}
	return rules
}

func (p *Profile) personaWarnings() []string {
	var warnings []string
	for _, w := range p.Workloads {
		if w.Writes() && len(w.Personas) > 0 && p.Target.Writes[w.Write].PerPersona == nil {
			warnings = append(warnings, fmt.Sprintf("workload %s writes as a persona, and every reader is expected to see that; if each has this data apart, give the route %s per_persona: true", w.Name, w.Write))
		}
	}
	for _, name := range p.Personas.Names() {
		if !slices.ContainsFunc(p.Workloads, func(w workloads.Workload) bool { return slices.Contains(w.Personas, name) }) {
			warnings = append(warnings, fmt.Sprintf("no workload is sent as the persona %s; add personas: [%[1]s] to one", name))
		}
	}
	if len(p.plannedRules()) > 0 && !p.Bounds(metric.Leaks.Name) {
		warnings = append(warnings, "the personas have rules, but a leak would not fail the run; add {metric: leaks, max: 0} to the assertions")
	}
	return warnings
}
