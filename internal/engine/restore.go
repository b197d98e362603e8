package engine

import (
	"fmt"
	"sync"

	"github.com/cachedrill/cachedrill/internal/journal"
	"github.com/cachedrill/cachedrill/internal/units"
	"github.com/cachedrill/cachedrill/results"
)

// restore puts back the original of every key that a write may have changed.
func (r *run) restore(end *results.End) {
	var mu sync.Mutex
	uncertain := 0
	chores := r.housekeeper()
	chores.each(len(r.written.all), func(i int, take func()) {
		key := r.written.all[i]
		for _, u := range key.uses {
			attempted, left := r.restoreUse(chores, key, u, take)
			mu.Lock()
			if attempted && u.uncertain {
				uncertain++
			}
			if left != nil {
				end.Unrestored = append(end.Unrestored, *left)
			} else if attempted {
				end.Restored++
			}
			mu.Unlock()
		}
	})
	if uncertain > 0 {
		r.recorder.Warn(fmt.Sprintf("a write got no clear answer on %s of the written keys, and could still land after the restore; check their values", units.Count(uncertain)))
	}
}

func (r *run) restoreUse(chores *housekeeper, key *writtenKey, u *use, take func()) (attempted bool, left *results.Unrestored) {
	name := r.Plan.Writes[u.route].Name
	if attempted = u.changed && r.profile.Target.Writes[name].Restores(); attempted {
		request := key.request(u.route)
		request.Value = u.original
		if err := chores.write(request, take); err != nil {
			return true, &results.Unrestored{Key: key.id, Route: name, Original: results.Value{Text: string(u.original)}, Problem: err.Error()}
		}
	}
	if u.journalled {
		r.journal.Restored(journal.KeyID{ID: key.id, Route: name})
	}
	return attempted, nil
}
