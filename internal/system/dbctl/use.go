package dbctl

import (
	"maps"
	"slices"
	"sync"

	"github.com/cachedrill/cachedrill/results"
)

// Use implements driver.UseReader. It shares the connections that count queries,
// since one more could be the last that the server or the user is allowed.
func (c *Client) Use() (readings []results.DatabaseReading) {
	q := c.queries
	q.mu.Lock()
	defer q.mu.Unlock()
	all, errs := make([]results.DatabaseReading, len(q.servers)), make([]error, len(q.servers))
	var reading sync.WaitGroup
	for i := range q.servers {
		reading.Go(func() { all[i], errs[i] = q.servers[i].use() })
	}
	reading.Wait()
	for i := range all {
		if errs[i] == nil && !q.repeats(i) {
			readings = append(readings, all[i])
		}
	}
	return readings
}

func (s *countedServer) use() (reading results.DatabaseReading, err error) {
	reading.Name = s.session.Key
	reading.Open, reading.Active, err = s.Connections()
	// A server that refuses the count is not asked again, which would fill its log.
	if err != nil || s.counts != nil && !*s.counts {
		return reading, err
	}
	counts, err := s.Count()
	if s.counts == nil {
		s.counts = new(err == nil)
	}
	if !*s.counts {
		return reading, nil
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		reading.Queries += counts[name]
	}
	if err == nil {
		reading.QueryTime = s.QueryTime()
	}
	return reading, err
}
