package shop

import (
	"fmt"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/traffic/branded"
)

// maxClockSkew is how far ahead the clock of a server that makes ids may be.
const maxClockSkew = time.Minute

// launched dates the shop's clock, which tells only the time since its origin.
var launched = time.Now()

// IDRules says which ids validate-ids lets through.
type IDRules struct {
	Namespace string `yaml:"namespace" doc:"The three capitals that open a product's id. Default PRD."`
}

// SetDefaults fits the keys PRD${snowflake}.
func (r *IDRules) SetDefaults() { r.Namespace = "PRD" }

func (r *IDRules) validate() error {
	if !branded.IsNamespace(r.Namespace) {
		return problem.At("namespace", "%q is not a namespace; write three capitals, such as PRD", r.Namespace)
	}
	return nil
}

func (r *IDRules) allow(id string, now time.Time) bool {
	snowflake, ok := branded.Parse(id, r.Namespace)
	return ok && branded.Minted(snowflake).Before(now.Add(maxClockSkew))
}

// CheckIDs refuses a catalog with products that validate-ids would turn away.
func (c *Config) CheckIDs(catalog Catalog) error {
	if !slices.Contains(c.Defences, "validate-ids") {
		return nil
	}
	for rank := range min(catalog.Len(), MaxProducts) {
		if id := catalog.ID(rank + 1); !c.IDs.allow(id, launched) {
			return fmt.Errorf(`validate-ids would refuse the key %q; use branded keys, as in format: "%s${snowflake}", or remove the defence`, id, c.IDs.Namespace)
		}
	}
	return nil
}

// validateIDs refuses an id that cannot have been issued, for the cost of decoding it.
// It cannot tell whether a well-formed id exists: that still takes a lookup and a query.
func validateIDs(s *server) {
	admit := s.admit
	s.admit = func(r Request) error {
		if !s.shop.config.IDs.allow(r.ID, launched.Add(s.shop.clock.Now())) {
			return ErrMalformed
		}
		return admit(r)
	}
}
