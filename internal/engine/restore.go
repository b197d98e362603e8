package engine

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/cachedrill/cachedrill/internal/journal"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/internal/units"
	"github.com/cachedrill/cachedrill/results"
)

// wayBack returns the write that takes a use back, if one is wanted. A create and
// a delete of one key share theirs: it brings the key to where it started.
func wayBack(config *target.Config, key *writtenKey, u *use) (journal.Key, bool) {
	route, write := u.name, config.Writes[u.name]
	if key.absentBefore() && u.effect == target.Create || !key.absentBefore() && u.effect == target.Delete {
		route = config.Opposite(write)
	}
	back := journal.Key{KeyID: journal.KeyID{ID: key.id, Route: route}, Original: string(u.original), Absent: key.absentBefore(), Persona: key.keeper.Persona}
	return back, write.Restores() && (u.effect != target.Update || !key.absentBefore())
}

// existenceFirst orders one key's ways back: it must exist again before it can be updated.
func existenceFirst(config *target.Config, a, b journal.Key) int {
	place := func(k journal.Key) int {
		if config.Writes[k.Route].Does() == target.Update {
			return 1
		}
		return 0
	}
	return place(a) - place(b)
}

// debt is a way back, with what the uses that share it have done.
type debt struct {
	journal.Key
	changed, uncertain, journalled bool
}

func (k *writtenKey) debts(config *target.Config) []debt {
	var debts []debt
	for _, u := range k.uses {
		back, wanted := wayBack(config, k, u)
		if !wanted {
			continue
		}
		at := slices.IndexFunc(debts, func(d debt) bool { return d.KeyID == back.KeyID })
		if at < 0 {
			at, debts = len(debts), append(debts, debt{Key: back})
		}
		d := &debts[at]
		d.changed, d.uncertain, d.journalled = d.changed || u.changed, d.uncertain || u.uncertain, d.journalled || u.journalled
	}
	slices.SortStableFunc(debts, func(a, b debt) int { return existenceFirst(config, a.Key, b.Key) })
	return debts
}

// restore puts back the original of every key that a write may have changed.
func (r *run) restore(end *results.End) {
	var mu sync.Mutex
	uncertain := 0
	chores, config := r.housekeeper(), r.profile.Target
	chores.each(len(r.written.all), func(i int, take func()) {
		key := r.written.all[i]
		for _, d := range key.debts(config) {
			var err error
			if d.changed {
				err = chores.putBack(config, d.Key, key.rank, key.persona, take)
			}
			if err == nil && d.journalled {
				r.journal.Restored(d.KeyID)
			}
			mu.Lock()
			if d.uncertain {
				uncertain++
			}
			if err != nil {
				end.Unrestored = append(end.Unrestored, unrestored(d.Key, err))
			} else if d.changed {
				end.Restored++
			}
			mu.Unlock()
		}
	})
	if uncertain > 0 {
		r.recorder.Warn(fmt.Sprintf("a write got no clear answer on %s of the written keys, and could still land after the restore; check their values", units.Count(uncertain)))
	}
}

func unrestored(key journal.Key, err error) results.Unrestored {
	return results.Unrestored{Key: key.ID, Route: key.Route, Persona: key.Persona, Original: results.Value{Text: key.Original, Absent: key.Absent}, Problem: err.Error()}
}

// putBack sends one way back. It may be repeated, and need not know whether the change ever landed.
func (h *housekeeper) putBack(config *target.Config, key journal.Key, rank int64, persona int, take func()) error {
	send := func(name string) (status int, err error) {
		request := &target.Request{Route: slices.Index(config.WriteNames(), name), ID: []byte(key.ID), Rank: rank, Persona: persona, Value: []byte(key.Original), Restores: true}
		if request.Route < 0 {
			return 0, errors.New("the profile has no such write route")
		}
		if config.Writes[name].Does() == target.Delete {
			request.AllowAbsence()
		}
		return h.write(request, take)
	}
	write := config.Writes[key.Route]
	status, err := send(key.Route)
	if err == nil || write.Does() != target.Create || status/100 != 4 {
		return err
	}
	// A create is refused if the key is there: never deleted, already restored, or created with another value.
	remove := config.Opposite(write)
	if route := slices.Index(config.ReadNames(), cmp.Or(config.Writes[remove].RestoreFrom, write.RestoreFrom)); route >= 0 {
		var reply target.Reply
		if h.insist(&target.Request{Route: route, ID: []byte(key.ID), Rank: rank, Persona: persona}, &reply, take) && !reply.Hit &&
			results.NewValue(string(reply.Value)) == results.NewValue(key.Original) {
			return nil
		}
	}
	if status != http.StatusConflict || remove == "" {
		return err
	}
	if _, err = send(remove); err == nil {
		_, err = send(key.Route)
	}
	return err
}
