package target

import (
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

const (
	maxTimeout  = 10 * time.Minute
	maxSettle   = time.Hour
	maxInFlight = 1_000_000
)

// CheckLimits checks the keys that every protocol takes.
func (c *Config) CheckLimits() error {
	var problems problem.List
	if c.Timeout < time.Millisecond || c.Timeout > maxTimeout {
		problems.Addf("timeout", "%s is out of range; write a time from 1ms to 10m", c.Timeout)
	}
	if c.MaxInFlight < 1 || c.MaxInFlight > maxInFlight {
		problems.Addf("max_in_flight", "%d is out of range; write a number from 1 to %s", c.MaxInFlight, units.Count(maxInFlight))
	}
	return problems.Err()
}

// CheckRoutes checks that the routes fit each other and the key file's columns. Their requests are for the protocol to check.
func (c *Config) CheckRoutes(columns []string) error {
	var problems problem.List
	if len(c.Reads) == 0 {
		problems.Addf("reads", `there is no read route; add one, such as product: {path: "/products/${id}"}`)
	}
	for _, name := range c.ReadNames() {
		problems.Add("reads."+name+".in_front_of", c.validateInFrontOf(name))
	}
	for _, name := range c.WriteNames() {
		problems.Add("writes."+name, c.validateWrite(c.Writes[name], columns))
	}
	return problems.Err()
}

func (c *Config) validateWrite(w Write, columns []string) error {
	var problems problem.List
	problems.Add("values", w.Values.validate())
	problems.Add("", c.validateEffect(w))
	if w.StoredIn != "" {
		problems.Add("stored_in", c.showsValue(w.StoredIn))
	}
	if w.Settle > maxSettle {
		problems.Addf("settle", "%s is too long to wait after a run; write at most 1h", w.Settle)
	}
	for _, name := range w.SeenBy {
		problems.Add("seen_by", c.showsValue(name))
	}
	switch left := !w.Restores(); {
	case left && w.RestoreFrom != "":
		problems.Addf("restore", "false contradicts restore_from; remove one of them")
	case w.RestoreColumn != "" && (left || w.RestoreFrom != ""):
		problems.Addf("restore_column", "only one of restore_column, restore_from and restore: false can hold; remove the others")
	case w.RestoreColumn != "":
		problems.Add("restore_column", hasColumn(columns, w.RestoreColumn))
	case w.fromDatabase:
	case w.RestoreFrom == Database && c.Reads[Database].Path == "":
		problems.Addf("restore_from", "there is no query to ask; add database: {primary: DSN, value: SELECT price FROM products WHERE id = $1}")
	case w.RestoreFrom != "":
		problems.Add("restore_from", c.showsValue(w.RestoreFrom))
	case !left:
		problems.Addf("", "nothing says how written keys get their values back; add restore_from: READ_ROUTE, restore_column: NAME, or restore: false to leave them changed")
	}
	return problems.Err()
}

func hasColumn(columns []string, name string) error {
	switch {
	case len(columns) == 0:
		return problem.At("", "the keys have no columns; take them from a file with a header row, as in keys: {file: skus.csv, column: sku}")
	case !isOneOf(name, columns...):
		return problem.At("", "the key file has no column %q; %s", name, problem.Suggest(name, columns))
	}
	return nil
}

func (c *Config) validateInFrontOf(route string) error {
	behind := c.Reads[route].InFrontOf
	if _, isRoute := c.Reads[behind]; behind == "" || behind == Database && !isRoute {
		return nil
	}
	for next, hops := behind, 0; next != "" && hops < len(c.Reads); next, hops = c.Reads[next].InFrontOf, hops+1 {
		if next == route {
			return problem.At("", "that puts %q in front of itself; name the route that is nearer to the database", route)
		}
	}
	return c.showsValue(behind)
}

func (c *Config) showsValue(route string) error {
	read, known := c.Reads[route]
	switch {
	case !known:
		return problem.At("", "there is no read route %q; %s", route, problem.Suggest(route, c.ReadNames()))
	case read.Value == nil:
		return problem.At("", "the read route %q extracts no value; give it one, such as value: {json: price}", route)
	}
	return nil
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

func (v Values) validate() error {
	lowest, highest, _ := v.Range()
	switch {
	case lowest < 0 || highest > maxNumber:
		return problem.At("", "the range must lie within 0 to 2^53, which every JSON reader keeps exact; narrow it")
	case lowest >= highest:
		return problem.At("min", "%d is not below max (%d); set both min and max", lowest, highest)
	case v.Format != "" && (strings.Count(v.Format, NumberMark) != 1 || strings.Count(v.Format, "${") != 1):
		return problem.At("format", "it must hold ${n} once, and no other placeholder; write, for example, drill-${n}")
	}
	return nil
}
