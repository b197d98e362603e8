package memcachedctl

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/control/keyname"
)

const (
	matchTimeout  = 3 * time.Second
	removeTimeout = 20 * time.Second
	// maxCountingTime is how long a census goes on counting once its answer is known.
	maxCountingTime = time.Second
	busyPause       = 10 * time.Millisecond
)

// visitor is given each key.
type visitor func(key string) (more bool)

// list walks the keys, other than markers, until visit wants no more or the time is up.
func (c *Control) list(limit time.Duration, visit visitor) (all bool, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	select {
	case c.crawler <- struct{}{}:
		defer func() { <-c.crawler }()
	case <-ctx.Done():
		return false, nil
	}
	// Hanging up is the only way to end a listing early, so it gets a connection of its own.
	conn, err := c.connect()
	if err != nil {
		return false, c.explain(err)
	}
	defer conn.close()
	err = c.admit(conn)
	if err == nil {
		deadline, _ := ctx.Deadline()
		conn.allow(time.Until(deadline))
		all, err = conn.dump(visit)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return false, nil
	}
	return all, c.explain(err)
}

// dump walks the hash table. A walk of the LRU lists would miss the entries that are read meanwhile.
func (c *conn) dump(visit visitor) (all bool, err error) {
	const command = "lru_crawler metadump hash"
	line, err := c.do(command)
	// The crawler has other work at times, and cannot walk a table that is growing.
	for strings.HasPrefix(line, "BUSY") || strings.HasPrefix(line, "ERROR locked") {
		time.Sleep(busyPause)
		line, err = c.do(command)
	}
	if refused(err) || strings.HasPrefix(line, "BADCLASS") {
		return false, fmt.Errorf("%w (%s); run memcached 1.6.10 or later, without -X or -o no_lru_crawler", control.ErrUnlisted, line)
	}
	for ; err == nil && line != "END"; line, err = c.line() {
		if line == "OK" {
			continue
		}
		pair, _, _ := strings.Cut(line, " ")
		escaped, isKey := strings.CutPrefix(pair, "key=")
		key, err := url.PathUnescape(escaped)
		if err != nil || !isKey {
			return false, errNotMemcached
		}
		if !strings.HasPrefix(key, markerPrefix) && !visit(key) {
			return false, nil
		}
	}
	return err == nil, err
}

// Matching implements control.CacheKeys.
func (c *Control) Matching(_ []int, pattern string, limit int) (keys []string, all bool, err error) {
	all, err = c.list(matchTimeout, func(key string) bool {
		if keyname.Matches(pattern, key) {
			keys = append(keys, key)
		}
		return len(keys) <= limit
	})
	return keys[:min(len(keys), limit)], all, err
}

// Remove implements control.CacheKeys. It lists first, so that the entries go close together, or not at all.
func (c *Control) Remove(_ []int, pattern string, only func(name string) bool) (int64, error) {
	var keys []string
	all, err := c.list(removeTimeout, func(key string) bool {
		if keyname.Matches(pattern, key) && (only == nil || only(key)) {
			keys = append(keys, key)
		}
		return true
	})
	switch {
	case err != nil:
		return 0, err
	case !all:
		return 0, fmt.Errorf("the keys were not all listed after %s; if everything on these servers may go, add disposable: true to cache and flush without a pattern", units.Duration(removeTimeout))
	}
	return c.delete(keys)
}

// Census implements control.CacheCensus. Any loss on memcached can take any key.
func (c *Control) Census(_ []int, _ control.Loss, pattern string, isEntry func(name string) bool, limit time.Duration) (census control.Census, err error) {
	began, others := time.Now(), control.KeyGroups{}
	census.Complete, err = c.list(limit, func(key string) bool {
		census.Seen++
		switch {
		case pattern == "" || !keyname.Matches(pattern, key) || isEntry != nil && !isEntry(key):
			others.Count(control.NoDatabase, key)
		case len(census.Entries) < control.CensusSample:
			census.Entries = append(census.Entries, key)
		}
		return len(others) == 0 || time.Since(began) < maxCountingTime
	})
	census.Others, census.Took = others.Sorted(), time.Since(began)
	return census, err
}

// OtherDatabase implements control.CacheCensus. memcached has none.
func (*Control) OtherDatabase([]int, string) (int, error) { return 0, nil }
