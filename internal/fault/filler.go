package fault

import (
	"fmt"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// CheckFill refuses to add entries to servers that would make room for them by evicting keys which are no cache entries.
func CheckFill(system control.System) error {
	nodes, addressed := system.Cache.(control.CacheNodes)
	if !addressed || system.CacheDisposable {
		return nil
	}
	count, err := system.Cache.Shards()
	if err != nil {
		return err
	}
	b := blastRadius{system: system, guarded: true}
	var limited []control.Node
	for shard := range count {
		// A server that will not say has no limit that could be known.
		if node, err := nodes.Primary(shard); err == nil && node.MaxMemory > 0 {
			b.shards, limited = append(b.shards, shard), append(limited, node)
		}
	}
	b.loss = evictionLoss("", limited)
	if _, err := b.check(censusLimit); err != nil {
		return fmt.Errorf("on a server that evicts, filling %w", err)
	}
	return nil
}

// FillerUndo removes the entries that a run's fills add. They are no chaos step, but are journalled like one.
func FillerUndo(filler control.Filler) Undo { return Undo{removeFiller{filler}} }

type removeFiller struct {
	Filler control.Filler `json:"remove_filler"`
}

func (removeFiller) needs() Resources { return Resources{Target: true} }

func (u removeFiller) apply(system control.System) error {
	return system.Filler.RemoveFiller(u.Filler)
}

func (u removeFiller) byHand() string {
	return fmt.Sprintf("delete the entries at %s whose values begin with %s, or wait for them to expire, which takes up to %s",
		u.Filler.Key, u.Filler.Mark, units.Duration(u.Filler.MaxTTL))
}
