package calibrate

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/profile/calibration"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/results"
)

// forever is the lifetime of an entry that never expires.
var forever = math.Inf(1)

// entry is one of those that a page reads.
type entry struct {
	name string
	ttl  float64
	// ttlValue has the basis, the source and the range of ttl.
	ttlValue calibration.Value
	size     units.Bytes
}

func writtenTTL(ttl float64) string {
	if ttl >= units.MaxDuration.Seconds()/2 {
		return "none"
	}
	return written(max(ttl, 0.001))
}

// expiry is what the hits and misses of single keys show of the shortest lifetime on a page.
type expiry struct {
	// ttl is 0 if no entry was seen to expire, and misses counts those that were.
	ttl    float64
	misses int
	// oldest is the greatest age at which a page was a hit.
	oldest float64
}

// findExpiry looks for the age, since a key's last miss, up to which its reads hit and after which they miss.
func findExpiry(runs []*run) (e expiry) {
	type aged struct {
		age  float64
		miss bool
	}
	var reads []aged
	for _, r := range runs {
		filled := map[uint32]time.Duration{}
		for _, read := range r.reads {
			at, known := filled[read.Key]
			if known && read.Sent > at && (read.Hit || read.Miss) {
				reads = append(reads, aged{(read.Sent - at).Seconds(), read.Miss})
			}
			if read.Miss {
				filled[read.Key] = read.Sent + read.Took
			}
		}
	}
	slices.SortFunc(reads, func(a, b aged) int { return cmp.Compare(b.age, a.age) })
	// From the oldest down, the lifetime is where misses lead hits by the most.
	var misses, hits, lead int
	for i, read := range reads {
		if read.miss {
			misses++
		} else {
			hits, e.oldest = hits+1, max(e.oldest, read.age)
		}
		if misses-hits > lead && i+1 < len(reads) {
			lead = misses - hits
			const minMisses = 20
			// Eviction and writes end entries too, but leave many hits among the old reads.
			if misses >= minMisses && misses >= 3*hits {
				e.ttl, e.misses = (read.age+reads[i+1].age)/2, misses
			}
		}
	}
	return e
}

// sampledKinds joins the runs' samples of the cache, and puts first the kinds that are likeliest to be a page's.
func sampledKinds(runs []*run) (kinds []results.EntryKind) {
	for _, r := range runs {
		for _, kind := range r.rec.EntryKinds {
			at := slices.IndexFunc(kinds, func(k results.EntryKind) bool { return k.Shape == kind.Shape && k.Keyed == kind.Keyed })
			if at < 0 {
				kinds = append(kinds, kind)
				continue
			}
			k := &kinds[at]
			k.Sampled, k.Lasting, k.Longest, k.Size = k.Sampled+kind.Sampled, k.Lasting+kind.Lasting, max(k.Longest, kind.Longest), cmp.Or(k.Size, kind.Size)
		}
	}
	kinds = slices.DeleteFunc(kinds, func(k results.EntryKind) bool { return k.Sampled < 3 })
	slices.SortStableFunc(kinds, func(a, b results.EntryKind) int {
		if a.Keyed != b.Keyed && a.Keyed {
			return -1
		} else if a.Keyed != b.Keyed {
			return 1
		}
		return cmp.Compare(b.Sampled, a.Sampled)
	})
	return kinds
}

func entryOf(kind results.EntryKind) entry {
	e := entry{name: kind.Shape, ttl: forever, size: min(units.Bytes(kind.Size), 16*units.MB)}
	e.ttlValue = calibration.Value{Basis: calibration.Measured, Source: fmt.Sprintf("%s of %s sampled entries never expire", units.Count(kind.Lasting), units.Count(kind.Sampled))}
	expiring := kind.Sampled - kind.Lasting
	if expiring > kind.Lasting {
		// The times left are spread over the lifetime, so the longest of n falls short of it by an nth.
		e.ttl = kind.Longest.Seconds() * (1 + 1/float64(expiring))
		e.ttlValue.Source = "the longest time left of " + units.Count(expiring) + " sampled entries"
	}
	return e
}

// sameLifetime allows for jitter, and for a cache that counts in whole seconds.
const sameLifetime = 1.3

// findEntries works out what a page reads. No entry's ttl is 0, unless it is the only one and nothing shows its lifetime.
func (m *model) findEntries() {
	seen, kinds := findExpiry(m.runs), sampledKinds(m.runs)
	m.oldestHit = seen.oldest
	// No page is a hit for longer than each of its entries lives.
	kinds = slices.DeleteFunc(kinds, func(k results.EntryKind) bool { return entryOf(k).ttl*sameLifetime+1 < seen.ttl })
	count := int(math.Round(m.said.lookups))
	if !m.said.hasCache {
		count = len(slices.DeleteFunc(slices.Clone(kinds), func(k results.EntryKind) bool { return !k.Keyed }))
	}
	count = min(count, shop.MaxPageEntries)
	for _, kind := range kinds[:min(count, len(kinds))] {
		m.entries = append(m.entries, entryOf(kind))
	}
	slices.SortStableFunc(m.entries, func(a, b entry) int { return cmp.Compare(a.ttl, b.ttl) })

	if seen.ttl > 0 {
		if len(m.entries) == 0 || len(m.entries) < count && m.entries[0].ttl > seen.ttl*sameLifetime {
			m.entries = slices.Insert(m.entries, 0, entry{})
		}
		// The reads tell it more exactly than a sample does, unless the two agree.
		first := &m.entries[0]
		if !near(first.ttl, seen.ttl, 1.03) {
			first.ttl = seen.ttl
			first.ttlValue = calibration.Value{Basis: calibration.Measured, Source: "the age at which " + units.Count(seen.misses) + " reads of a cached key missed"}
		}
	}
	if len(m.entries) == 0 {
		m.entries = []entry{{}}
	}
	m.takeStatedTTL(seen)
	if len(m.entries) < count {
		m.note("The cache counts %s lookups for each read, and %s could be told apart. The rest cost the model nothing.",
			units.Number(m.said.lookups), units.Counted(len(m.entries), "kind"))
	}
	m.nameEntries()
}

func (m *model) takeStatedTTL(seen expiry) {
	r := m.stating("cache.ttl")
	stated := r.statedTime("cache.ttl")
	if strings.EqualFold(strings.TrimSpace(r.stated["cache.ttl"]), "none") {
		stated = forever
	}
	if stated == 0 {
		return
	}
	agrees := false
	for i, e := range m.entries {
		switch {
		case e.ttl == 0 && seen.oldest <= stated*sameLifetime:
			e.ttlValue = calibration.Value{Basis: calibration.Assumed, Source: "cache.ttl in the profile; no entry was seen to expire"}
		case near(e.ttl, stated, 1.15):
			e.ttlValue.Source = "cache.ttl in the profile, which agrees with " + e.ttlValue.Source
		case len(m.entries) == 1 && seen.ttl == 0 && e.ttl > 0 && e.ttl < stated:
			// Entries that were all filled long ago have less left than their lifetime.
			e.ttlValue = calibration.Value{Basis: calibration.Assumed, Source: "cache.ttl in the profile; no sampled entry had as long left", Worst: writtenTTL(e.ttl)}
		default:
			continue
		}
		e.ttl, agrees = stated, true
		m.entries[i] = e
	}
	if agrees {
		return
	}
	shown := "pages were hits " + spoken(seen.oldest) + " after their fill"
	if m.entries[0].ttl > 0 {
		shown = "the runs show " + writtenTTL(m.entries[0].ttl)
	}
	m.misfit("cache.ttl is %s in the profile, but %s. The model goes by the runs.", writtenTTL(stated), shown)
}

var nameWord = regexp.MustCompile(`[a-z]{2,12}`)

// nameEntries makes names that the shop accepts out of the words in the keys' shapes.
func (m *model) nameEntries() {
	taken := map[string]bool{}
	for i := range m.entries {
		words := slices.Compact(nameWord.FindAllString(strings.ToLower(m.entries[i].name), -1))
		name := cmp.Or(strings.Join(words[max(len(words)-2, 0):], "-"), "product")
		var config shop.Config
		config.SetDefaults()
		config.Entries = map[string]shop.EntryConfig{name: {}}
		if config.Validate() != nil {
			name = "page-" + name
		}
		if taken[name] {
			name = fmt.Sprintf("entry-%d", i+1)
		}
		m.entries[i].name, taken[name] = name, true
	}
}
