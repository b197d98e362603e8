package fault

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/control/keyname"
)

const (
	// censusLimit is time enough for preflight to see several million keys on each server.
	censusLimit = 20 * time.Second
	// A census lists the keys that a fault could take. One this quick or this small can be repeated at the injection without making it late.
	quickCensus = 50 * time.Millisecond
	smallCensus = 1000
	// sampleLimit is how long check looks for keys to show.
	sampleLimit = time.Second
	shownKeys   = 3
	shownGroups = 6

	orDisposable = "if everything on these servers may go, add disposable: true to cache"
	addCacheKey  = `give cache.key a prefix that only the cache's entries have, as in key: "product:${id}"`
)

// blastRadius is the servers that a cache fault touches and the keys that it could take.
// Servers often hold sessions and queues beside the cache, and no undo brings those back.
type blastRadius struct {
	system control.System
	shards []int
	// marker names the key that the step plants on each shard, to confirm its fault by.
	marker string
	// loss is what could go whatever its name.
	loss control.Loss
	// replicas is set if the fault reaches the replicas too.
	replicas bool
	// guarded is set if nothing but cache entries may go.
	guarded bool
	// censusTime is how long preflight took to see every key, or 0 if that was quick.
	censusTime time.Duration
}

// ownsCache reports whether the cache is the reference shop's, which ends with the run.
func ownsCache(system control.System) bool { return system.Processes != nil }

// mayLoseAnything reports whether the step is free to take keys that are not cache entries.
func mayLoseAnything(s Step, system control.System) bool {
	return s.delegated() || system.CacheDisposable || ownsCache(system)
}

// distinctPattern is the pattern of the cache's entries, or empty if it would match other keys too.
// That takes a literal prefix, and a word: Django's ":1:" alone is its sessions' prefix as well.
func distinctPattern(system control.System) string {
	pattern := system.CacheKey.Pattern()
	if strings.HasPrefix(pattern, "*") || !strings.ContainsFunc(pattern, unicode.IsLetter) {
		return ""
	}
	return pattern
}

// isEntry returns the test of whether a key that matches cache.key's pattern is a cache entry.
func isEntry(system control.System) func(name string) bool {
	return func(name string) bool { return system.CacheKey.IsEntry(name, system.LooksLikeID) }
}

// newBlastRadius refuses a step that could lose more than cache entries.
func newBlastRadius(s Step, system control.System, shards []int, loss control.Loss) (blastRadius, error) {
	b := blastRadius{system: system, shards: shards, marker: s.Name, loss: loss, replicas: loss == control.LosesEverything, guarded: !mayLoseAnything(s, system)}
	if pattern := distinctPattern(system); b.guarded && loss != control.LosesNothing && pattern != "" {
		if err := checkDatabase(system, shards, pattern); err != nil {
			return b, err
		}
	}
	var err error
	b.censusTime, err = b.check(censusLimit)
	if err != nil {
		return b, problem.At("type", "%s %v", s.Type, err)
	}
	return b, nil
}

// check fails unless all that could be lost is cache entries. It returns how long the census took, unless that was quick.
func (b *blastRadius) check(limit time.Duration) (time.Duration, error) {
	if !b.guarded || b.loss == control.LosesNothing {
		return 0, nil
	}
	place, pattern := shardsText(b.shards), distinctPattern(b.system)
	cache, listable := b.system.Cache.(control.CacheCensus)
	if !listable {
		return 0, permanentError{fmt.Errorf("could lose more than cache entries: the keys of %s cannot be listed; %s", place, orDisposable)}
	}
	census, err := cache.Census(b.shards, b.loss, pattern, isEntry(b.system), limit)
	switch {
	case errors.Is(err, control.ErrUnlisted):
		return 0, permanentError{fmt.Errorf("could lose more than cache entries, and there is no telling what %s holds: %w; or, %s", place, err, orDisposable)}
	case err != nil && pattern == "":
		return 0, permanentError{fmt.Errorf("could lose more than cache entries, as nothing tells them from other keys; %s, or, %s", addCacheKey, orDisposable)}
	case err != nil:
		return 0, fmt.Errorf("could lose more than cache entries: the keys of %s cannot be listed: %w; or, %s", place, err, orDisposable)
	case pattern == "":
		return 0, permanentError{fmt.Errorf("could lose more than cache entries, as nothing tells them from other keys. Found on %s: %s; %s, or, %s",
			place, groupsText(census), addCacheKey, orDisposable)}
	case len(census.Others) > 0:
		return 0, permanentError{fmt.Errorf("could lose keys that are not under cache.key. Found on %s: %s; use a server that holds only the cache, or flush, expire or pause-shard instead, or, %s",
			place, groupsText(census), orDisposable)}
	case !census.Complete:
		return 0, permanentError{fmt.Errorf("could lose more than cache entries: there are too many keys on %s to see in %s; %s", place, units.Duration(limit), orDisposable)}
	case census.Took < quickCensus || census.Seen <= smallCensus:
		return 0, nil
	default:
		return census.Took, nil
	}
}

func (b *blastRadius) parts() []string { return shardNames(b.shards) }

// leadTime leaves time for recheck, on a server that is now under load.
func (b *blastRadius) leadTime() time.Duration { return defaultLeadTime + 2*b.censusTime }

// recheck is for arm: other keys may have come since preflight.
func (b *blastRadius) recheck() error {
	if _, err := b.check(b.leadTime() + armGrace/2); err != nil {
		return fmt.Errorf("it %w", err)
	}
	return nil
}

// lastCheck is for inject, and covers the time since arm where that costs no delay.
func (b *blastRadius) lastCheck() error {
	if b.censusTime > 0 {
		return nil
	}
	return b.recheck()
}

// takesWrites checks that the shard stores a write. It uses a second marker, so that the step's stays as the fault left it.
func (b *blastRadius) takesWrites(shard int) error {
	return plant(b.system.Cache, shard, b.marker+".write")
}

// atFullStrength checks that the shard takes writes, and has as many working servers as before.
func (b *blastRadius) atFullStrength(nodes control.CacheNodes, shard, before int) error {
	switch healthy, err := nodes.Healthy(shard); {
	case err != nil:
		return fmt.Errorf("shard %d still fails reads: %w", shard, err)
	case healthy < before:
		return fmt.Errorf("only %d of shard %d's %d servers are up and in step", healthy, shard, before)
	default:
		return b.takesWrites(shard)
	}
}

// scope shows what it can. Preflight has already refused a step that needs more than the user may see.
func (b *blastRadius) scope() control.Scope {
	scope := control.Scope{Servers: serversOf(b.system, b.shards, b.replicas)}
	cache, listable := b.system.Cache.(control.CacheCensus)
	if !listable || b.loss == control.LosesNothing {
		return scope
	}
	census, _ := cache.Census(b.shards, b.loss, distinctPattern(b.system), isEntry(b.system), sampleLimit)
	scope.Keys = append(showable(census.Entries), groupTexts(census)...)
	return scope
}

// serversOf labels the shards' primaries, and their replicas if asked. The models have no servers.
func serversOf(system control.System, shards []int, replicas bool) (labels []string) {
	identities, ok := system.Cache.(control.CacheIdentities)
	if !ok {
		return nil
	}
	for _, shard := range shards {
		servers, err := identities.Servers(shard)
		switch {
		case err != nil:
			labels = append(labels, shardName(shard)+", which does not answer now")
		case replicas:
			labels = append(labels, servers...)
		default:
			labels = append(labels, servers[0])
		}
	}
	return labels
}

// patternScope is the scope of a fault that takes only the keys which match.
func patternScope(system control.System, shards []int, pattern string, only func(name string) bool) control.Scope {
	scope := control.Scope{Servers: serversOf(system, shards, false)}
	if cache, named := system.Cache.(control.CacheKeys); named && len(scope.Servers) > 0 {
		keys, _, _ := cache.Matching(shards, pattern, smallCensus) // preflight has tried the scan
		scope.Keys = showable(slices.DeleteFunc(keys, func(key string) bool { return only != nil && !only(key) }))
	}
	return scope
}

func showable(keys []string) (shown []string) {
	for _, key := range keys[:min(len(keys), shownKeys)] {
		shown = append(shown, keyname.Showable(key))
	}
	slices.Sort(shown)
	return slices.Compact(shown)
}

func groupTexts(census control.Census) (texts []string) {
	atLeast := "at least "
	if census.Complete {
		atLeast = ""
	}
	for _, group := range census.Others[:min(len(census.Others), shownGroups)] {
		var where string
		if group.Database != control.NoDatabase {
			where = fmt.Sprint(" in database ", group.Database)
		}
		texts = append(texts, fmt.Sprintf("%s (%s%s%s)", group.Shape, atLeast, units.Count(group.Count), where))
	}
	if more := len(census.Others) - shownGroups; more > 0 {
		texts = append(texts, fmt.Sprintf("and %s other prefixes", units.Count(more)))
	}
	return texts
}

func groupsText(census control.Census) string {
	return cmp.Or(strings.Join(groupTexts(census), ", "), "no keys so far")
}

// checkDatabase refuses a URL that leads to database 0 only by default, while the entries are in
// another. If the pattern is empty they could be in any that holds keys.
func checkDatabase(system control.System, shards []int, pattern string) error {
	cache, listable := system.Cache.(control.CacheCensus)
	if !listable || ownsCache(system) {
		return nil
	}
	switch number, err := cache.OtherDatabase(shards, pattern); {
	case err != nil:
		return problem.At("type", "cannot scan for %q: %v", pattern, err)
	case number != 0 && pattern == "":
		return problem.At("type", "cache.url has no number, so it means database 0, but database %d holds keys too; end it with the cache's number, as in /0", number)
	case number != 0:
		return problem.At("type", "the keys that match %q are in database %d, and cache.url has no number, so it means database 0; end it with /%[2]d, or with /0 if that is right", pattern, number)
	default:
		return nil
	}
}
