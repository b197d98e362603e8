package fit

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"

	"github.com/cachedrill/cachedrill/internal/shop"
)

// catalog is the keys of the profile.
type catalog struct {
	// route is the path that reads a key, if one is known.
	route string
	// ids has an id for each ranked key.
	ids []string
	// Numbered keys have a count; the others are listed in a file.
	count          int64
	prefix, suffix string
	width          int
	invented       bool
}

func (t *Traffic) catalog() catalog {
	c := catalog{ids: make([]string, len(t.ranked))}
	for i, k := range t.ranked {
		c.ids[i] = k.id
	}
	if t.wholePaths {
		c.cutShape(t.ranked)
	} else if strings.HasPrefix(t.pattern, "/") && strings.Count(t.pattern, "${id}") == 1 && printable(strings.Replace(t.pattern, "${id}", "1", 1)) {
		c.route = t.pattern
	}
	lawful := t.Zipf.Quality == Good || t.Zipf.Quality == Rough
	// Numbers far beyond the fitted catalog mean that most of those between do not exist.
	if (lawful || t.Sampling > 1) && c.number(min(2*max(t.Zipf.catalog, float64(t.Keys)), shop.MaxProducts)) {
		return c
	}
	if t.Sampling > 1 || len(t.ranked) == 0 {
		// A file of the sampled keys would have too small a working set.
		c.count, c.prefix, c.suffix, c.width, c.invented = int64(min(max(t.Zipf.catalog, float64(len(c.ids)), 1), shop.MaxProducts)), "k", "", 0, true
		for i := range c.ids {
			c.ids[i] = c.numbered(int64(i + 1))
		}
		return c
	}
	taken := map[string]bool{}
	for i, id := range c.ids {
		if !printable(id) || private.MatchString(t.ranked[i].id) || taken[id] {
			c.ids[i] = pseudonym(i + 1)
		}
		taken[id] = true
	}
	return c
}

// cutShape turns paths into ids and a route, if all have one shape.
func (c *catalog) cutShape(keys []*key) {
	s, share := commonShape(keys)
	if share < 1 {
		return
	}
	ids := make([]string, len(keys))
	for i, k := range keys {
		segment, ok := s.idIn(k.id)
		id, err := url.PathUnescape(segment)
		if !ok || err != nil {
			return
		}
		ids[i] = id
	}
	c.ids, c.route = ids, s.String()
}

// number reports whether one format spells every id, with a number from 1 to limit.
func (c *catalog) number(limit float64) bool {
	if len(c.ids) == 0 || !printable(c.ids[0]) {
		return false
	}
	trial := *c
	start, end, _, _ := numberIn(c.ids[0])
	trial.prefix, trial.suffix = c.ids[0][:start], c.ids[0][end:]
	for _, id := range c.ids {
		start, end, n, ok := numberIn(id)
		if !ok || n < 1 || float64(n) > limit {
			return false
		}
		trial.count = max(trial.count, n)
		if id[start] == '0' {
			trial.width = end - start
		}
	}
	for _, id := range c.ids {
		if _, _, n, _ := numberIn(id); trial.numbered(n) != id {
			return false
		}
	}
	*c = trial
	return true
}

func (c catalog) numbered(n int64) string {
	return fmt.Sprintf("%s%0*d%s", c.prefix, c.width, n, c.suffix)
}

func (c catalog) format() string {
	if c.width > 0 {
		return fmt.Sprintf("%s${n:%d}%s", c.prefix, c.width, c.suffix)
	}
	return c.prefix + "${n}" + c.suffix
}

// absentID makes up the nth id that does not exist. The logged ones are whatever strangers typed.
func (c catalog) absentID(n int64) string {
	if c.count > 0 {
		return c.numbered(c.count + n)
	}
	return fmt.Sprint(pseudonymPrefix, "absent-", n)
}

// file lists the keys with their ordinary reads.
func (c catalog) file(ranked []*key) []byte {
	rows := [][]string{{"id", "reads"}}
	for i, k := range ranked {
		reads := math.Round(k.ordinary)
		if i == 0 {
			reads = max(reads, 1) // a file whose weights are all 0 is refused
		}
		rows = append(rows, []string{c.ids[i], strconv.Itoa(int(reads))})
	}
	var file bytes.Buffer
	_ = csv.NewWriter(&file).WriteAll(rows) // a buffer does not fail
	return file.Bytes()
}
