package shop

import "errors"

var errCacheGone = errors.New("the cache is down, and only it can load a product")

// readThrough has the cache load its own misses. The application asks nobody else, which
// has two effects: readers of a key share one load however many app servers there are,
// and a dead shard fails its reads instead of passing them to the database.
//
// A write still commits and then deletes, so a load races it just as a fill does.
func readThrough(e *entrySteps) {
	loads, fill := &e.shop.loads, e.fill
	e.fill = func(m miss) (Answer, error) {
		if m.cacheDown {
			return Answer{}, errCacheGone
		}
		return loads.share(e.shop.clock, m, fill)
	}
}

// refreshingReadThrough is the design refresh-ahead: a cache that loads its own misses also
// reloads a copy that is read near its end, once for the whole shop. That keeps hot keys
// from ever missing. It does nothing for freshness after a write.
func refreshingReadThrough(e *entrySteps) {
	readThrough(e)
	refreshAhead(e)
}
