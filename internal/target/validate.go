package target

import (
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

const (
	longestTimeout = 10 * time.Minute
	mostInFlight   = 1_000_000
)

// CheckLimits checks the keys that every protocol takes.
func (c *Config) CheckLimits() error {
	var problems problem.List
	if c.Timeout < time.Millisecond || c.Timeout > longestTimeout {
		problems.Addf("timeout", "%s is out of range; write a time from 1ms to 10m", c.Timeout)
	}
	if c.MaxInFlight < 1 || c.MaxInFlight > mostInFlight {
		problems.Addf("max_in_flight", "%d is out of range; write a number from 1 to %s", c.MaxInFlight, units.Count(mostInFlight))
	}
	return problems.Err()
}

// Validate checks the block without any lookup or connection.
func (c *Config) Validate(inputs Inputs) error {
	var problems problem.List
	problems.Add("", c.CheckLimits())
	if c.valkey {
		return problems.Err() // Resolve has checked the rest
	}
	if len(c.Reads) == 0 {
		problems.Addf("reads", `there is no read route; add one, such as product: {path: "/products/${id}"}`)
	}
	for _, name := range c.ReadNames() {
		problems.Add("reads."+name+".in_front_of", c.validateInFrontOf(name))
	}
	for _, name := range c.WriteNames() {
		problems.Add("writes."+name, c.validateWrite(c.Writes[name], inputs.Columns))
	}
	_, err := NewHTTP(c, inputs)
	problems.Add("", err)
	return problems.Err()
}

func (c *Config) validateWrite(w Write, columns []string) error {
	var problems problem.List
	problems.Add("values", w.Values.validate())
	problems.Add("", c.validateEffect(w))
	problems.Add("", c.validateTruth(w))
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
	case !slices.ContainsFunc(columns, func(column string) bool { return strings.EqualFold(column, name) }):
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
