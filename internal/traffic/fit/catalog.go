package fit

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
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
		c.route = "${id}"
		c.cutShape(t.ranked)
	} else if (strings.HasPrefix(t.pattern, "/") || t.pattern == "${id}") && strings.Count(t.pattern, "${id") == 1 && printable(strings.Replace(t.pattern, "${", "", 1)) {
		c.route = t.pattern
	}
	lawful := t.Zipf.Quality == Good || t.Zipf.Quality == Rough
	// Numbers far beyond the fitted catalog mean that most of those between do not exist.
	if (lawful || t.Sampling > 1) && c.number(min(2*max(t.Zipf.catalog, float64(t.Keys)), shop.MaxLocalProducts)) {
		return c
	}
	if t.Sampling > 1 || len(t.ranked) == 0 {
		// A file of the sampled keys would have too small a working set.
		c.count, c.prefix, c.suffix, c.width, c.invented = int64(min(max(t.Zipf.catalog, float64(len(c.ids)), 1), shop.MaxLocalProducts)), "k", "", 0, true
		if c.route == "${id}" {
			c.route = ""
		}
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

// private matches keys that may hold an address, a host or a query.
var private = regexp.MustCompile(`(?i)\d{1,3}(\.\d{1,3}){3}|([0-9a-f]{1,4}(:|%3a)){7}|(::|%3a%3a)[0-9a-f]{1,4}\b|(@|%40)[\w-]+\.[a-z]{2}[a-z.]*($|[/:])|` +
	`//|%2f%2f|\?|%3f`)

// plain reports whether a terminal, a spreadsheet and a profile would all take text for text.
func plain(text string) bool {
	return text != "" && len(text) < maxKeyLength && utf8.ValidString(text) && text == strings.TrimSpace(text) &&
		!strings.ContainsAny(text[:1], `=+-@'"#`) && !strings.Contains(text, "${") &&
		!strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) })
}

const pseudonymPrefix = "withheld-"

func printable(text string) bool {
	return plain(text) && !private.MatchString(text) && !secrets.KeyHoldsToken(text) && !strings.HasPrefix(text, pseudonymPrefix)
}

func pseudonym(rank int) string { return fmt.Sprint(pseudonymPrefix, rank) }

// name is the key's id, or a stand-in if that must not be shown.
func (k *key) name() string {
	if printable(k.id) {
		return k.id
	}
	return pseudonym(k.rank)
}

// shape is a path with one segment left open.
type shape struct{ before, after string }

func (s shape) String() string { return s.before + "${id}" + s.after }

// commonShape finds the shape that covers the most reads, among those that several keys share.
func commonShape(keys []*key) (best shape, share float64) {
	const maxKeys, maxSegments = 20_000, 8
	type tally struct{ keys, reads int64 }
	tallies := map[shape]tally{}
	var total, most int64
	for _, k := range keys[:min(len(keys), maxKeys)] {
		total += k.found
		start := 0
		segments := strings.SplitN(k.id, "/", maxSegments+1)
		for _, segment := range segments[:min(len(segments), maxSegments)] {
			if segment != "" {
				s := shape{k.id[:start], k.id[start+len(segment):]}
				sofar := tally{tallies[s].keys + 1, tallies[s].reads + k.found}
				tallies[s] = sofar
				if sofar.keys >= 3 && sofar.reads > most {
					best, most = s, sofar.reads
				}
			}
			start += len(segment) + 1
		}
	}
	if most == 0 || !printable(best.before+"1"+best.after) {
		return shape{}, 0
	}
	return best, float64(most) / float64(total)
}

// idIn returns the open segment of a path that has the shape.
func (s shape) idIn(path string) (string, bool) {
	id, before := strings.CutPrefix(path, s.before)
	id, after := strings.CutSuffix(id, s.after)
	return id, before && after && id != "" && !strings.Contains(id, "/")
}
