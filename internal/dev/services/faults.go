package services

import "time"

// cacheTimeout is how long a read waits for a paused cache.
const cacheTimeout = 20 * time.Millisecond

// SharedCache lets a flush or a pause act on the shared cache, as a control.Cache of one shard.
type SharedCache struct{ *Service }

// Shards implements control.Cache.
func (SharedCache) Shards() (int, error) { return 1, nil }

// ShardOf implements control.Cache.
func (SharedCache) ShardOf(string) (int, error) { return 0, nil }

// CanFlush implements control.Cache.
func (SharedCache) CanFlush(int) error { return nil }

// Plant implements control.Cache.
func (c SharedCache) Plant(_ int, marker string) error {
	c.markers[marker] = true
	return nil
}

// Planted implements control.Cache.
func (c SharedCache) Planted(_ int, marker string) (bool, error) { return c.markers[marker], nil }

// Entries implements control.Cache.
func (c SharedCache) Entries(int) (int64, error) { return int64(len(c.shared.entries)), nil }

// Flush implements control.Cache.
func (c SharedCache) Flush(int) error {
	clear(c.shared.entries)
	clear(c.markers)
	return nil
}

// CanPause implements control.CachePauser.
func (SharedCache) CanPause(int) error { return nil }

// Pause implements control.CachePauser.
func (c SharedCache) Pause(int) error {
	c.paused = true
	return nil
}

// Resume implements control.CachePauser. The invalidations that waited come before any read.
func (c SharedCache) Resume(int) {
	c.paused = false
	for _, retry := range c.retries {
		retry()
	}
	c.retries = nil
}

// PauseBroke implements control.CachePauser.
func (SharedCache) PauseBroke(int) error { return nil }

// Stalls implements control.CachePauser.
func (c SharedCache) Stalls(_ int, wait time.Duration) (bool, error) {
	if c.paused {
		c.clock.Sleep(wait)
	}
	return c.paused, nil
}
