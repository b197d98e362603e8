package target

import (
	"cmp"
	"slices"
	"time"
)

// Write is a named way to change a key.
type Write struct {
	Call          `yaml:",inline"`
	Edit          *Edit    `yaml:"edit" doc:"Fetch a form or a JSON document, change one field, and send the rest back as it was."`
	Effect        Effect   `yaml:"effect" enum:"update,create,delete" doc:"What the route does to a key. Default update."`
	RestoreWith   string   `yaml:"restore_with" doc:"The write route that takes a create or a delete back. Default: the only one with the opposite effect."`
	Values        Values   `yaml:"values" doc:"The range and format of the unique values that are written. Default: near the original, and of its type."`
	SeenBy        []string `yaml:"seen_by" doc:"The read routes that show this write. Default: all that have a value."`
	RestoreFrom   string   `yaml:"restore_from" doc:"The uncached read route that gives the original value, or database for the query under database.value."`
	RestoreColumn string   `yaml:"restore_column" doc:"The column of the key file that has the original value."`
	Restore       *bool    `yaml:"restore" doc:"false leaves the written values in place."`
	Ignore        []string `yaml:"ignore" doc:"Fields of the restore_from reply that this write may leave changed, such as updated_by."`
	PerPersona    *bool    `yaml:"per_persona" doc:"true if each persona has this data apart, as with a cart. false if all share it, and the target's own headers check and restore it. Default: shared, and checked and restored as its one writer."`

	StoredIn string        `yaml:"stored_in" doc:"The uncached read route on which lost_writes looks for this write. Default: that of restore_from."`
	Settle   time.Duration `yaml:"settle" doc:"How long a write may take to be stored, for lost_writes and for reading a restore back. Default 10s."`

	fromDatabase bool
}

// SetDefaults fills in what a profile may leave out.
func (w *Write) SetDefaults() { w.Settle = 10 * time.Second }

// SeenBy returns the read routes that show the named write.
func (c *Config) SeenBy(write string) []string {
	named := c.Writes[write].SeenBy
	return slices.DeleteFunc(c.ReadNames(), func(name string) bool {
		return c.Reads[name].Value == nil || len(named) > 0 && !slices.Contains(named, name)
	})
}

// Restores reports whether written keys get their original values back.
func (w Write) Restores() bool { return w.Restore == nil || *w.Restore }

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

// Database stands for the database wherever a key takes a read route, unless a route has that name.
const Database = "database"

// UseDatabase is for a profile that has database.value on its primary. That query then
// gives the originals of the writes that ask for it, or that name no other source.
func (c *Config) UseDatabase() {
	_, isRoute := c.Reads[Database]
	for name, w := range c.Writes {
		if w.Restores() && w.RestoreColumn == "" && (w.RestoreFrom == "" || w.RestoreFrom == Database && !isRoute) {
			w.RestoreFrom, w.fromDatabase = "", true
			c.Writes[name] = w
		}
	}
}

// FromDatabase reports whether the originals come from database.value.
func (w Write) FromDatabase() bool { return w.fromDatabase }

// Truth names the read route that shows whether a write was stored, and is empty if there is none.
func (w Write) Truth() string { return cmp.Or(w.StoredIn, w.RestoreFrom) }

// NumberMark is where a format has its number.
const NumberMark = "${n}"

const (
	// The usual range fits a 32-bit column, and is so wide that two runs practically never write the same value.
	defaultMin = 1_000_000
	defaultMax = 2_000_000_000
	maxNumber  = 1 << 53
)

// Values describes what a write route puts in as ${value}.
type Values struct {
	Min    *int64 `yaml:"min" doc:"The least number. Default: near the original, or 1000000 if max is given."`
	Max    *int64 `yaml:"max" doc:"The greatest number. Default: near the original, or 2000000000 if min is given."`
	Format string `yaml:"format" doc:"Text around the number, such as drill-${n} or ${n}.99. Default ${n}."`
}

// Range returns the least and the greatest number, and whether the profile stated either.
func (v Values) Range() (lowest, highest int64, stated bool) {
	return *cmp.Or(v.Min, new(int64(defaultMin))), *cmp.Or(v.Max, new(int64(defaultMax))), v.Min != nil || v.Max != nil
}
