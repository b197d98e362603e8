package shop

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

var refreshers = []string{"xfetch", "refresh-ahead", "stale-while-revalidate"}

// conflicts lists the designs and defences of the write path that cannot work together.
var conflicts = []struct {
	these, those []string
	// unless are defences that settle the matter.
	unless []string
	// why is given the two names.
	why string
}{
	{
		these: []string{"delete-before-commit", "double-delete"},
		those: []string{"write-through", "overwrite", "versioned-fill"},
		why:   "%s needs a write that deletes, and with %s none does; remove one",
	},
	{
		these: []string{"fill-if-absent"}, those: []string{"versioned-fill", "leases"},
		why: "%s and %s each decide whether a fill is stored; remove one",
	},
	{
		these: []string{"overwrite", "fill-if-absent"}, those: refreshers, unless: []string{"versioned-fill", "leases"},
		why: "%s fills only empty keys, so %s could never replace a copy; remove one, or use versioned-fill",
	},
}

// uses reports whether name is the shop's design or one of its defences.
func (c *Config) uses(name string) bool { return c.Design == name || slices.Contains(c.Defences, name) }

func (c *Config) validateWritePath() error {
	var problems problem.List
	problems.Add("double_delete.after", lasting(c.DoubleDelete.After, time.Minute))
	problems.Add("slow_reader", c.SlowReader.validate())
	problems.Add("slow_writer", c.SlowWriter.validate())
	for _, clash := range conflicts {
		this, that := slices.IndexFunc(clash.these, c.uses), slices.IndexFunc(clash.those, c.uses)
		if this >= 0 && that >= 0 && !slices.ContainsFunc(clash.unless, c.uses) {
			problems.Addf("defences", clash.why, clash.these[this], clash.those[that])
		}
	}
	return problems.Err()
}
