package fit

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
)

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
