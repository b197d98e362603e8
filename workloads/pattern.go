package workloads

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/traffic/keyfile"
)

// idFormat is what all of a catalog's ids have in common.
type idFormat struct {
	digits, uuids bool
	// padded is set if a number opens with a zero, and capitals if a UUID has any.
	padded, capitals bool
	longest          int
	// namespace is set if the ids are branded.
	namespace string
}

func idFormatOf(table *keyfile.Table) idFormat {
	s := idFormat{digits: true, uuids: true, namespace: namespaceOf(table.ID(0))}
	for row := 0; row < table.Len() && (s.digits || s.uuids || s.namespace != ""); row++ {
		id := table.ID(row)
		if s.namespace != "" && namespaceOf(id) != s.namespace {
			s.namespace = ""
		}
		s.digits = s.digits && !bytes.ContainsFunc(id, func(r rune) bool { return r < '0' || r > '9' })
		s.uuids = s.uuids && isUUID(id)
		s.padded = s.padded || len(id) > 1 && id[0] == '0'
		s.capitals = s.capitals || bytes.ContainsAny(id, "ABCDEF")
		s.longest = max(s.longest, len(id))
	}
	return s
}

func isUUID(id []byte) bool {
	const shape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
	if len(id) != len(shape) {
		return false
	}
	for i, c := range id {
		hex := c >= '0' && c <= '9' || c|' ' >= 'a' && c|' ' <= 'f'
		if shape[i] == 'x' && !hex || shape[i] == '-' && c != '-' {
			return false
		}
	}
	return true
}

// digitsExpression gives numbers that fit the column that the ids fit, far from short ids.
func (s idFormat) digitsExpression() string {
	const fitsInt32 = 9
	switch {
	case s.digits && s.padded:
		return fmt.Sprintf(`\d{%d}`, s.longest)
	case s.digits && s.longest > fitsInt32:
		return fmt.Sprintf(`1\d{%d}`, s.longest-1)
	}
	return `[1-9]\d{8}`
}

func (s idFormat) uuidExpression() string {
	if s.uuids && s.capitals {
		return `[0-9A-F]{8}-[0-9A-F]{4}-4[0-9A-F]{3}-[89AB][0-9A-F]{3}-[0-9A-F]{12}`
	}
	return `[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}`
}

// drawsPattern reports whether an enumeration draws from a pattern, and not the numbers after the last key.
func (w Workload) drawsPattern(catalog *Catalog) bool {
	return w.Type == Enumeration && (w.Pattern != "" || catalog.table != nil)
}

func (w Workload) language(catalog *Catalog) (*language, error) {
	ids, named := catalog.spelling(), strings.ToLower(w.Pattern)
	switch {
	case named == "uuid" || named == "" && ids.uuids:
		return compileLanguage(ids.uuidExpression())
	case named == "digits" || named == "" && ids.digits:
		return compileLanguage(ids.digitsExpression())
	case named == "" && ids.namespace != "":
		return compileLanguage(ids.brandedExpression())
	case named == "":
		return nil, fmt.Errorf(`ids such as %q do not show what one that does not exist looks like; add pattern: with digits, uuid or a regular expression, such as 'SKU-\d{6}'`, catalog.ID(1))
	case len(w.Pattern) > maxIDLength:
		return nil, errors.New("the pattern is over 1,024 bytes long; make it shorter")
	}
	return compileLanguage(w.Pattern)
}

// absentIn estimates how many of a language's ids do not exist. It is exact for a small one.
func (c *Catalog) absentIn(ids *language) float64 {
	const sampled = 4096
	size := int64(ids.size())
	order := newPermutation(size, randomFor(0, "absent sample", ""))
	var id []byte
	var absent float64
	for i := range min(size, sampled) {
		id = ids.appendAt(id[:0], uint64(order.at(i)), 0)
		if !c.has(id) {
			absent++
		}
	}
	return math.Round(absent * float64(size) / float64(min(size, sampled)))
}

func (w Workload) validateEnumeration(catalog *Catalog, duration time.Duration) error {
	if catalog == nil || !w.drawsPattern(catalog) {
		return nil
	}
	ids, err := w.language(catalog)
	if err != nil {
		return problem.Under("pattern", err)
	}
	// Passing over the ids that exist would otherwise hold up the schedule.
	const minAbsentShare = 0.01
	switch room, requests := catalog.absentIn(ids), w.Expected(catalog, duration, 1, 0, duration); {
	case room < minAbsentShare*float64(ids.size()):
		return problem.At("pattern", "all or nearly all ids of the pattern exist; give a pattern with more of them")
	case room < math.Floor(requests):
		return problem.At("pattern", "the workload asks for about %s ids, and the pattern has only %s that do not exist; give a pattern with more of them, or lower the rate",
			units.Count(int64(requests)), units.Count(int64(room)))
	}
	return nil
}

// pickMatching goes through the pattern's ids in shuffled order. When they
// are used up, it counts on at the end of a longest one, which repeats none of them.
func (w Workload) pickMatching(options Options) picker {
	ids, _ := w.language(options.Catalog) // Validate has accepted it
	random := randomFor(options.Seed, "pattern", w.Name)
	size := int64(ids.size())
	order, salt, stem := newPermutation(size, random), random.Uint64(), ids.appendLongest(nil)
	next := options.Share.positions()
	return func(request *Request) {
		for taken := true; taken; taken = options.Catalog.has(request.ID) {
			if drawn := next(); drawn < size {
				request.ID = ids.appendAt(request.ID[:0], uint64(order.at(drawn)), salt)
			} else {
				request.ID = strconv.AppendInt(append(request.ID[:0], stem...), drawn-size, 10)
			}
		}
		request.Rank = 0
	}
}
