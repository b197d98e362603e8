package profile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/workloads"
)

// Owner says as whom a written key is read beforehand, checked and restored.
type Owner struct {
	// Persona is empty for the target's own headers.
	Persona string
	// Apart is set if nobody else is shown the key's writes.
	Apart bool
}

// OwnersOf lists those that a write workload calls for. In a checked profile, they are all the same.
func (p *Profile) OwnersOf(w workloads.Workload) []Owner {
	stated := p.Target.Writes[w.Write].PerPersona
	apart := stated != nil && *stated
	if len(w.Personas) == 0 || stated != nil && !apart {
		return []Owner{{Apart: apart}}
	}
	var keepers []Owner
	for _, name := range w.Personas {
		keepers = append(keepers, Owner{name, apart})
	}
	return keepers
}

// checkKeepers gives each key one keeper. It has one original, so a second writer's own data would stay changed.
func (p *Profile) checkKeepers() error {
	keeperOf := map[string]Owner{}
	for i, w := range p.Workloads {
		if !w.Writes() {
			continue
		}
		place, keepers := fmt.Sprintf("workloads.%d", i), slices.Compact(p.OwnersOf(w))
		for _, route := range p.Target.SeenBy(w.Write) {
			if keepers[0].Apart && p.Target.Reads[route].Browser != nil {
				return problem.At("target.writes."+w.Write+".per_persona", "the browsers of the route %s cannot be checked for one persona alone; leave it out of seen_by", route)
			}
		}
		for _, id := range w.WrittenIDs(p.catalog, p.Seed) {
			for _, keeper := range keepers {
				switch first, seen := keeperOf[id]; {
				case !seen:
					keeperOf[id] = keeper
				case first.Apart != keeper.Apart:
					return problem.At(place, "%q is written through routes with and without per_persona: true; give them different keys", id)
				case first != keeper && keeper.Apart:
					return problem.At(place, "%q has several writers on a per_persona route, and only one's data could be restored; give each persona a workload with keys of its own", id)
				case first != keeper:
					return problem.At(place, "%q has several writers, and is restored only once; if they share the data, give its write routes per_persona: false, or else give each persona a workload with keys of its own", id)
				}
			}
		}
	}
	return nil
}

func (p *Profile) restoresAsPersona() bool {
	return slices.ContainsFunc(p.Workloads, func(w workloads.Workload) bool { return w.Writes() && p.OwnersOf(w)[0].Persona != "" })
}

// KeepOnlyPersonas is WithPersonas in place.
func (p *Profile) KeepOnlyPersonas(names []string) error {
	only, err := p.WithPersonas(names)
	*p = *only
	return err
}

// WithPersonas returns a copy of a result of ParseConnections that has only the named personas. An error beside
// it says why one of them cannot be sent: a restore without its login could succeed on somebody else's data.
func (p *Profile) WithPersonas(names []string) (*Profile, error) {
	only := *p
	only.Personas = maps.Clone(p.Personas)
	maps.DeleteFunc(only.Personas, func(name string, _ target.Persona) bool { return !slices.Contains(names, name) })
	return &only, only.checkLogins(names)
}

func (p *Profile) checkLogins(names []string) error {
	for _, name := range names {
		persona, known := p.Personas[name]
		if name != "" && !known {
			return fmt.Errorf("the run's profile has no persona %q; restore its keys by hand", name)
		}
		for header, value := range persona.Headers {
			if strings.Contains(value, secrets.Mask) {
				return fmt.Errorf("the login of %s was not saved; give it with --set personas.%[1]s.headers.%s=VALUE", name, header)
			}
		}
	}
	return problem.Under("personas", p.Personas.Validate(p.Target, p.TargetInputs()))
}
