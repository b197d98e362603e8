package workloads

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/traffic/branded"
)

// Flaw is one way for an id to be malformed.
type Flaw string

// The flaws.
const (
	WrongLength     Flaw = "length"
	WrongAlphabet   Flaw = "alphabet"
	WrongNamespace  Flaw = "namespace"
	OutOfRange      Flaw = "range"
	FutureTimestamp Flaw = "future"
)

const (
	// Ids of no fixed length are too long with this many more characters.
	excess = "0000000000000000000000000000000000000000"
	// Before any digit, this makes a number that does not fit 64 bits.
	overflow = "9000000000000000000"
)

// flaws lists those that the catalog's ids can have.
func (c *Catalog) flaws() []Flaw {
	flaws, ids := []Flaw{WrongLength, WrongAlphabet}, c.spelling()
	if ids.namespace != "" || c.prefix != "" {
		flaws = append(flaws, WrongNamespace)
	}
	if ids.namespace != "" || ids.digits || c.table == nil {
		flaws = append(flaws, OutOfRange)
	}
	if ids.namespace != "" {
		flaws = append(flaws, FutureTimestamp)
	}
	return flaws
}

func (w Workload) validateMalformed(catalog *Catalog) error {
	if catalog == nil || len(w.Malformed) == 0 {
		return nil
	}
	if ids := catalog.spelling(); w.Pattern != "" && (catalog.table == nil || ids.digits || ids.uuids || ids.namespace != "") {
		return problem.At("pattern", "malformed ids are made from ids like the keys; remove pattern or malformed")
	}
	var problems problem.List
	possible := catalog.flaws()
	for i, flaw := range w.Malformed {
		if !slices.Contains(possible, flaw) {
			problems.Addf(fmt.Sprint("malformed.", i), "ids such as %q cannot have the flaw %q; use any of %s",
				catalog.ID(1), flaw, strings.ReplaceAll(strings.Trim(fmt.Sprint(possible), "[]"), " ", ", "))
		}
	}
	return problems.Err()
}

// malformed gives each id that pick draws one of the workload's flaws, in turn.
func (w Workload) malformed(pick picker, options Options) picker {
	if len(w.Malformed) == 0 {
		return pick
	}
	catalog := options.Catalog
	ids, turn := catalog.spelling(), options.Share.Index%len(w.Malformed)
	return func(request *Request) {
		for taken := true; taken; taken = catalog.has(request.ID) {
			pick(request)
			request.ID = catalog.spoil(request.ID, w.Malformed[turn], ids)
		}
		turn = (turn + 1) % len(w.Malformed)
	}
}

// spoil changes a well-formed id in place. Where it can, it leaves the id right in
// every other way, so that each of a target's checks is tried alone.
func (c *Catalog) spoil(id []byte, flaw Flaw, ids idFormat) []byte {
	end := len(id) - len(c.suffix)
	switch {
	case flaw == WrongLength && (ids.uuids || ids.namespace != ""):
		return append(id, '0')
	case flaw == WrongLength:
		return insert(id, end, excess)
	case flaw == WrongAlphabet:
		id[end-1] = '~'
	case flaw == WrongNamespace && id[0]|' ' == 'x':
		id[0] = 'Y'
	case flaw == WrongNamespace:
		// A prefix may open with a character of several bytes.
		rest := 1
		for rest < len(id) && !utf8.RuneStart(id[rest]) {
			rest++
		}
		return append(append(id[:0], 'X'), id[rest:]...)
	case ids.namespace == "":
		return insert(id, len(c.prefix), overflow)
	case flaw == OutOfRange:
		id[branded.NamespaceLength] = 'z'
	default:
		// The highest bit of the timestamp is worth 34 years.
		snowflake, _ := branded.Parse(string(id), ids.namespace)
		return branded.Append(id[:branded.NamespaceLength], snowflake|(math.MaxInt64+1)/2)
	}
	return id
}

func insert(id []byte, at int, text string) []byte {
	id = append(id, text...)
	copy(id[at+len(text):], id[at:])
	copy(id[at:], text)
	return id
}
