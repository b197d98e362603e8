package shop

import "time"

// overwrite closes both refill races without versions: a write stores its row, and a fill
// stores only into an empty key, so a late fill finds the new row in its way.
// Two writers can still cross.
func overwrite(s *server) {
	writeThrough(s)
	eachEntry(fillIfAbsent)(s)
}

// fillIfAbsent fills with SET NX. Alone it closes neither race, because a
// delete leaves the key empty for whichever fill comes first.
func fillIfAbsent(e *entrySteps) {
	e.put = func(key string, filled Entry, ttl time.Duration) (bool, error) {
		// A taken key says nothing about versions, so the reader is not told to query again.
		return true, e.shop.cache.SetIfAbsent(key, filled, ttl)
	}
}
