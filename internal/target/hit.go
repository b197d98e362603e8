package target

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/target/httpcache"
)

// Hit says how to tell that a cache answered: by a test, or by a preset.
type Hit struct {
	Preset string `yaml:"preset" enum:"cache-status,cloudfront,fastly,cloudflare,varnish,nginx" doc:"A known cache's way to mark a hit. Add header if it goes by another name."`
	Test   `yaml:",inline"`
}

// UnmarshalText takes the name of a preset.
func (h *Hit) UnmarshalText(text []byte) error {
	*h = Hit{Preset: strings.ToLower(string(text))}
	_, err := h.preset()
	return err
}

// String says where the hit is read from, as a profile has it.
func (h *Hit) String() string {
	if p, err := h.preset(); err == nil {
		return "header: " + p.header
	}
	return h.Field.String()
}

// preset is one cache's way to mark its replies. A value that the cache would never
// send is not known: it is another's header of the same name, and no evidence.
type preset struct {
	header string
	judge  func(value string) (hit, known bool)
}

var presets = map[string]preset{
	"cache-status": {"Cache-Status", cacheStatusHit},
	"cloudfront":   {"X-Cache", cloudFrontHit},
	"fastly":       {"X-Cache", fastlyHit},
	"cloudflare":   {"CF-Cache-Status", statusWordHit},
	"varnish":      {"X-Varnish", varnishHit},
	"nginx":        {"X-Cache-Status", statusWordHit},
}

func presetNames() []string { return slices.Sorted(maps.Keys(presets)) }

func (h *Hit) preset() (preset, error) {
	name := strings.ToLower(h.Preset)
	p, known := presets[name]
	if !known {
		return p, problem.At("", "there is no preset %q; %s", name, problem.Suggest(name, presetNames()))
	}
	p.header = cmp.Or(h.Header, p.header)
	return p, nil
}

func (h *Hit) presetTester() (Tester, error) {
	p, err := h.preset()
	if err != nil {
		return nil, err
	}
	if h.Test != (Test{Field: Field{Header: h.Header}}) {
		return nil, problem.At("preset", "a preset knows what to look for; keep only header beside it, or remove it")
	}
	find, err := Field{Header: p.header}.Finder()
	return func(m *Message) (hit, known bool) {
		if value, found := find(m); found {
			return p.judge(value)
		}
		return false, false
	}, err
}

// lastItem is what the cache nearest to the client added to a list.
func lastItem(list string) string {
	return strings.TrimSpace(list[strings.LastIndexByte(list, ',')+1:])
}

func isOneOf(word string, words ...string) bool {
	return slices.ContainsFunc(words, func(w string) bool { return strings.EqualFold(w, word) })
}

// statusWordHit counts stale copies as hits, since the other caches cannot tell them from fresh ones.
func statusWordHit(value string) (hit, known bool) {
	word := lastItem(value)
	hit = isOneOf(word, "HIT", "STALE", "UPDATING")
	return hit, hit || isOneOf(word, "MISS", "BYPASS", "EXPIRED", "REVALIDATED", "DYNAMIC", "NONE", "UNKNOWN", "NONE/UNKNOWN")
}

func cloudFrontHit(value string) (hit, known bool) {
	result, source, _ := strings.Cut(lastItem(value), " ")
	known = strings.EqualFold(source, "from cloudfront")
	return known && strings.EqualFold(result, "Hit"), known
}

// fastlyHit takes a hit at the shield as well as at the edge: either spares the origin.
func fastlyHit(value string) (hit, known bool) {
	for item := range strings.SplitSeq(value, ",") {
		state, _, _ := strings.Cut(strings.TrimSpace(item), "-") // as in HIT-STALE
		if strings.EqualFold(state, "HIT") {
			return true, true
		}
		known = known || isOneOf(state, "MISS", "PASS", "HITPASS")
	}
	return false, known
}

// varnishHit looks for a second id, that of the request which filled the cache.
func varnishHit(value string) (hit, known bool) {
	ids := lastItem(value)
	known = ids != "" && strings.Trim(ids, "0123456789 ") == ""
	return known && strings.Contains(ids, " "), known
}

// cacheStatusHit judges the last member of an RFC 9211 list, which is on the last
// line of the header. Earlier members are about other caches, or were stored with the reply.
func cacheStatusHit(list string) (hit, known bool) {
	for more := true; more; {
		var member string
		member, list, more = httpcache.CutUnquoted(list, ',')
		if strings.TrimSpace(member) != "" {
			hit, known = memberHit(member)
		}
	}
	return hit, known
}

func memberHit(member string) (hit, known bool) {
	_, parameters, more := httpcache.CutUnquoted(member, ';')
	for more {
		var parameter string
		parameter, parameters, more = httpcache.CutUnquoted(parameters, ';')
		switch name, value, _ := strings.Cut(strings.TrimSpace(parameter), "="); name {
		case "fwd":
			return false, true
		case "hit":
			hit, known = value == "" || value == "?1", true
		}
	}
	return hit, known
}
