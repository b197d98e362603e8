package target

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// Effect is what a write route does to a key.
type Effect string

// The effects of a write route.
const (
	Update Effect = "update"
	Create Effect = "create"
	Delete Effect = "delete"
)

// Does returns the route's effect.
func (w Write) Does() Effect { return cmp.Or(w.Effect, Update) }

func (e Effect) opposite() Effect {
	if e == Create {
		return Delete
	}
	return Create
}

func (e Effect) method() string {
	switch e {
	case Create:
		return http.MethodPost
	case Delete:
		return http.MethodDelete
	}
	return http.MethodPut
}

// WritesThat names the write routes with the given effect.
func (c *Config) WritesThat(effect Effect) []string {
	return slices.DeleteFunc(c.WriteNames(), func(name string) bool { return c.Writes[name].Does() != effect })
}

// Opposite names the route that takes back a create or a delete, and is empty if there is none.
func (c *Config) Opposite(w Write) string {
	if all := c.WritesThat(w.Does().opposite()); w.RestoreWith == "" && len(all) == 1 {
		return all[0]
	}
	return w.RestoreWith
}

func (c *Config) validateEffect(w Write) error {
	opposite := w.Does().opposite()
	switch candidates := c.WritesThat(opposite); {
	case w.Does() == Update && w.RestoreWith != "":
		return problem.At("restore_with", "an update is restored through its own route; remove this key, or add effect: create or effect: delete")
	case w.Does() == Update:
	case !w.Restores() && w.RestoreWith != "":
		return problem.At("restore", "false contradicts restore_with; remove one of them")
	case !w.Restores():
	case w.Does() == Create && w.RestoreColumn != "":
		return problem.At("restore_column", "a key is deleted afterwards only if a read showed that it was absent before; use restore_from, best with an uncached route")
	case len(candidates) == 0:
		return problem.At("effect", "nothing could take a %s back; add a write route with effect: %s, or restore: false to leave the keys so", w.Does(), opposite)
	case w.RestoreWith != "" && !slices.Contains(candidates, w.RestoreWith):
		return problem.At("restore_with", "there is no write route %q with effect: %s; %s", w.RestoreWith, opposite, problem.Suggest(w.RestoreWith, candidates))
	case c.Opposite(w) == "":
		return problem.At("effect", "several routes could take this %s back; say which, as in restore_with: %s", w.Does(), candidates[0])
	}
	return nil
}

// NotFound reports whether the target said that there is no such key.
func (r *Reply) NotFound() bool {
	return r.Err == nil && r.Class() == Absent
}

// AllowAbsence makes "not found" no error.
func (r *Request) AllowAbsence() { r.Absent, r.Also = true, cmp.Or(r.Also, http.StatusGone) }
