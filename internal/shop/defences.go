package shop

import (
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// defences lists every defence, innermost first: each wraps those above it,
// whatever order a profile names them in.
var defences = []struct {
	name string
	wrap func(*server)
}{
	// This replaces the plain write, so nothing may wrap that before it.
	{"delete-before-commit", deleteBeforeCommit},
	{"double-delete", doubleDelete},
	{"replica-reads", eachEntry(replicaReads)},
	// These two and stale-while-revalidate replace the plain lookup, so nothing may wrap it before them.
	{"xfetch", xfetch},
	{"refresh-ahead", eachEntry(refreshAhead)},
	{"jitter", jitter},
	// Outside jitter, so that the window has one length.
	{"stale-while-revalidate", eachEntry(staleWhileRevalidate)},
	{"negative-cache", negativeCache},
	{"fill-from-primary", eachEntry(fillFromPrimary)},
	{"fill-if-absent", eachEntry(fillIfAbsent)},
	// Inside versioned-fill, which puts its comparison on both of its stores.
	{"overwrite", overwrite},
	{"versioned-fill", versionedFill},
	// Outside all that choose how to call the cache, and inside all that can answer without it.
	{"cache-timeout", eachEntry(cacheTimeout)},
	{"circuit-breaker", circuitBreaker},
	// Outside circuit-breaker, so that a replay does not count as a dead shard.
	{rewindName, rewind},
	// Outside versioned-fill, so that the cap covers its second query.
	{"capped-fills", cappedFills},
	// Outside capped-fills, so that waiting for a lease takes no permit.
	{"leases", eachEntry(leases)},
	// Outside capped-fills, so that readers who share a fill take one permit.
	{"single-flight", eachEntry(singleFlight)},
	{"warming", warming},
	{"cache-logins", cacheLogins},
	// Outside every other fill, so that an id which is ruled out takes no permit or lease, and starts no fill.
	{bloomFilterName, bloomFilter},
	{bypassName, bypassUncertainFilter},
	// Outside all that use the key, so that they see only the copy's.
	{"key-splitting", keySplitting},
	{keyPerVersionName, keyPerVersion},
	{versionedListingsName, versionedListings},
	// Outside all that choose what an invalidation is, since they send the same.
	{changeStreamName, changeStream},
	{replicaStreamName, replicaStream},
	{"local-cache", localCache},
	{atLeastVersionName, atLeastVersion},
	{"scan-bypass", scanBypass},
	{"validate-ids", validateIDs},
	// Outermost, so that a refused id counts against its client too.
	{"rate-limit", rateLimit},
}

// eachEntry is for a defence that keeps nothing in common between the entries of a page.
func eachEntry(wrap func(*entrySteps)) func(*server) {
	return func(s *server) {
		for _, e := range s.entries {
			wrap(e)
		}
	}
}

// Defences returns the names of all defences.
func Defences() []string {
	names := make([]string, len(defences))
	for i, d := range defences {
		names[i] = d.name
	}
	return names
}

func (s *server) defend(chosen []string) {
	for _, d := range defences {
		if slices.Contains(chosen, d.name) {
			d.wrap(s)
		}
	}
}

const cacheAside = "cache-aside"

// designs lists the places where the cache can sit. A shop has one, which
// wraps the plain steps before any defence does.
var designs = []struct {
	name string
	wrap func(*server)
}{
	{cacheAside, func(*server) {}},
	{writeBehindName, writeBehind},
	{"read-through", eachEntry(readThrough)},
	{"write-through", writeThrough},
	{"refresh-ahead", eachEntry(refreshingReadThrough)},
	{fullCopyName, fullCopy},
}

// Designs returns the names of all designs.
func Designs() []string {
	names := make([]string, len(designs))
	for i, d := range designs {
		names[i] = d.name
	}
	return names
}

func (s *server) follow(design string) {
	for _, d := range designs {
		if d.name == design {
			d.wrap(s)
		}
	}
}

func (c *Config) validateDesign() error {
	if known := Designs(); !slices.Contains(known, c.Design) {
		return problem.At("design", "the shop has no design %q; %s", c.Design, problem.Suggest(c.Design, known))
	}
	return nil
}
