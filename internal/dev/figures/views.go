package main

import (
	"errors"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop"
)

// viewedInTheSale is k7's share of the catalog and the sale together, until just before the second flush.
const viewedInTheSale = "{name: k7, type: hot-key, key: k7, rate: 12236/s, for: 19990ms}"

// lostViews compares the pages that were served with the views that the database has in the end.
func lostViews(s *sheet, r *rig) error {
	var served int64
	r.onAnswer = func(read, shop.Source) { served++ }
	r.until(19995 * time.Millisecond)
	killed := r.System.Processes.Kill(shardB)
	r.until(25 * time.Second)
	restarted := r.System.Processes.Restart(shardB)
	r.until(31 * time.Second)
	stored, err := r.Shop.Views("k7")
	s.add("Views lost from a write-behind counter whose node dies 10 s after a flush", float64(served-stored), near(119_465, count, 3))
	return errors.Join(killed, restarted, err)
}
