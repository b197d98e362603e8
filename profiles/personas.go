package profiles

import (
	"fmt"

	"github.com/cachedrill/cachedrill/internal/problem"
)

// checkPersonas comes before the target is checked, whose routes are compiled for each persona.
func (p *Profile) checkPersonas() error {
	var problems problem.List
	problems.Add("personas", p.Personas.Validate(p.Target, p.TargetInputs()))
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
