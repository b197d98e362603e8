package valkeyctl

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/control/keyname"
)

// maxCountingTime is how long a census goes on counting once its answer is known.
const maxCountingTime = time.Second

// database is one numbered database of one server.
type database struct {
	address string
	number  int
	// expiring is set if some of its keys have a TTL.
	expiring bool
}

// databases lists the cache's own database on a server, and every other that holds keys.
func (c *Control) databases(address string) ([]database, error) {
	fields, err := c.nodes.info(address, "keyspace")
	list := []database{{address, c.nodes.server.database, true}}
	for name, counts := range fields {
		digits, isDatabase := strings.CutPrefix(name, "db")
		number, err := strconv.Atoi(digits)
		if isDatabase && err == nil && number != c.nodes.server.database {
			list = append(list, database{address, number, !slices.Contains(strings.Split(counts, ","), "expires=0")})
		}
	}
	slices.SortFunc(list[1:], func(a, b database) int { return cmp.Compare(a.number, b.number) })
	return list, err
}

func (c *Control) scanDatabase(db database, pattern string, deadline time.Time, visit pageVisitor) (all bool, err error) {
	n := c.nodes
	if db.number != n.server.database {
		n = n.clone(db.number, true)
		defer n.close()
	}
	return n.scan(db.address, pattern, deadline, visit)
}

// OtherDatabase finds where the entries are if the URL has left out the database's number.
func (c *Control) OtherDatabase(shards []int, pattern string) (int, error) {
	if c.nodes.server.databaseGiven {
		return 0, nil
	}
	var others []database
	for _, index := range shards {
		address, err := c.primaryOf(index)
		if err != nil {
			return 0, err
		}
		list, _ := c.databases(address) // a proxy without INFO has one database
		others = append(others, list[1:]...)
	}
	if len(others) == 0 {
		return 0, nil
	}
	if pattern == "" {
		return others[0].number, nil
	}
	if own, all, err := c.Matching(shards, pattern, 1); len(own) > 0 || !all {
		return 0, err
	}
	deadline := time.Now().Add(matchTimeout)
	for _, db := range others {
		found := false
		// A database that the user may not select is not the application's either.
		_, _ = c.scanDatabase(db, pattern, deadline, func([]string) (bool, error) {
			found = true
			return false, nil
		})
		if found {
			return db.number, nil
		}
	}
	return 0, nil
}

// serverCensus is the part of a census that one server holds.
type serverCensus struct {
	entries  []string
	others   control.KeyGroups
	seen     int64
	complete bool
	err      error
}

// Census scans the servers at once. It reads names and TTLs, and no value.
func (c *Control) Census(shards []int, loss control.Loss, pattern string, isEntry func(name string) bool, limit time.Duration) (control.Census, error) {
	began := time.Now()
	matches := func(key string) bool {
		return pattern != "" && keyname.Matches(pattern, key) && (isEntry == nil || isEntry(key))
	}
	servers := make([][]serverCensus, len(shards))
	var scanning sync.WaitGroup
	defer scanning.Wait()
	for i, index := range shards {
		primary, err := c.primaryOf(index)
		if err != nil {
			return control.Census{}, err
		}
		addresses := []string{primary}
		// Outside a cluster a replica can be writable, and loses its own keys when it syncs anew.
		if s := c.known()[index]; loss == control.LosesEverything && !s.clustered {
			for _, replica := range s.members[1:] {
				addresses = append(addresses, replica.address)
			}
		}
		servers[i] = make([]serverCensus, len(addresses))
		for place, address := range addresses {
			scanning.Go(func() { servers[i][place] = c.censusOf(address, loss, matches, began.Add(limit)) })
		}
	}
	scanning.Wait()
	census, err := mergeCensuses(servers)
	census.Took = time.Since(began)
	return census, err
}

// mergeCensuses takes each shard's servers, the primary first.
func mergeCensuses(shards [][]serverCensus) (control.Census, error) {
	census, total := control.Census{Complete: true}, control.KeyGroups{}
	for _, servers := range shards {
		counts := map[control.KeyGroup]int64{}
		for place, server := range servers {
			if place > 0 && unreachable(server.err) {
				continue // Sentinel goes on listing a replica that is gone
			}
			if server.err != nil {
				return control.Census{}, server.err
			}
			census.Complete = census.Complete && server.complete
			census.Seen += server.seen
			for group, count := range server.others {
				counts[group] = max(counts[group], count) // a replica mostly repeats its primary
			}
		}
		for group, count := range counts {
			total[group] += count
		}
		census.Entries = append(census.Entries, servers[0].entries...)
	}
	census.Entries = census.Entries[:min(len(census.Entries), control.CensusSample)]
	census.Others = total.Sorted()
	return census, nil
}

func (c *Control) censusOf(address string, loss control.Loss, matches func(key string) bool, deadline time.Time) serverCensus {
	list, err := c.databases(address)
	if err != nil {
		return serverCensus{err: err}
	}
	census, began := serverCensus{others: control.KeyGroups{}, complete: true}, time.Now()
	for _, db := range list {
		own := db.number == c.nodes.server.database
		if loss == control.LosesDatabase && !own || loss == control.LosesExpiring && !db.expiring {
			continue
		}
		all, err := c.scanDatabase(db, "*", deadline, func(keys []string) (bool, error) {
			census.seen += int64(len(keys))
			if own {
				keys = census.takeEntries(keys, matches)
			}
			if own && loss == control.LosesExpiring {
				keys = c.expiring(keys)
			}
			for _, key := range keys {
				census.others.Count(db.number, key)
			}
			return len(census.others) == 0 || time.Since(began) < maxCountingTime, nil
		})
		if err != nil {
			return serverCensus{err: err}
		}
		census.complete = census.complete && all
	}
	return census
}

// takeEntries samples the keys that match, and returns the rest.
func (s *serverCensus) takeEntries(keys []string, matches func(key string) bool) []string {
	return slices.DeleteFunc(keys, func(key string) bool {
		isEntry := matches(key)
		if isEntry && len(s.entries) < control.CensusSample {
			s.entries = append(s.entries, key)
		}
		return isEntry
	})
}

// expiring keeps the keys that have a TTL, or all of them if the user may not ask.
func (c *Control) expiring(keys []string) []string {
	ends, _, err := c.Expiries(keys)
	if err != nil {
		return keys
	}
	var kept []string
	for i, end := range ends {
		if end != 0 && end != clock.Forever {
			kept = append(kept, keys[i])
		}
	}
	return kept
}
