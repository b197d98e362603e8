// Package edge is a shared HTTP cache in front of the shop's pages: a model that
// runs on either clock, and the configuration that makes nginx behave like it.
package edge

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/target/httpcache"
)

const (
	// PurgeHeader on a request makes the edge replace its copy with the origin's.
	// That is as near to a purge as nginx comes without a paid or third-party module.
	PurgeHeader = "X-Purge"
	// statusHeader says how the edge came by a reply, in nginx's words.
	statusHeader = "X-Cache-Status"
	// longestWait is how long a collapsed request waits for another's fetch before it makes its own.
	longestWait = 3 * time.Second
)

// keptErrors are the statuses that error_ttl applies to. Every failure of the origin becomes a 502.
var keptErrors = []int{http.StatusBadRequest, http.StatusNotFound, http.StatusBadGateway}

func policyOf(cacheControl string) httpcache.Policy {
	return httpcache.PolicyOf(httpcache.Shared, http.StatusOK, http.Header{"Cache-Control": {cacheControl}}, time.Time{})
}

// obeyed is the Cache-Control that the edge acts on where the origin sent the given one.
// Visitors still get the origin's.
func obeyed(config *shop.EdgeConfig, sent string) string {
	asked := policyOf(sent)
	if !asked.Explicit && asked.Storable {
		return "" // the origin has no wishes, so the lifetime goes by the status
	}
	if !asked.Storable {
		asked = httpcache.Policy{}
	}
	p := asked
	p.Lifetime = max(p.Lifetime, config.MinTTL)
	if !config.Revalidate {
		p.StaleWhileRevalidate = 0
	}
	if !config.StaleIfError {
		p.StaleIfError = 0
	}
	switch {
	case p.Lifetime == 0:
		return "no-store" // nginx keeps nothing that is never fresh, whatever its stale windows
	case p.Lifetime == asked.Lifetime && p.StaleWhileRevalidate == asked.StaleWhileRevalidate && p.StaleIfError == asked.StaleIfError:
		return sent
	}
	return fmt.Sprintf("s-maxage=%d, stale-while-revalidate=%d, stale-if-error=%d",
		p.Lifetime/time.Second, p.StaleWhileRevalidate/time.Second, max(p.StaleIfError, p.StaleWhileRevalidate)/time.Second)
}

// policyFor says how long the edge keeps a reply.
func policyFor(config *shop.EdgeConfig, status int, cacheControl string) httpcache.Policy {
	if directives := obeyed(config, cacheControl); directives != "" {
		return policyOf(directives)
	}
	var lifetime time.Duration
	if status == http.StatusOK {
		lifetime = config.MinTTL
	} else if slices.Contains(keptErrors, status) {
		lifetime = config.ErrorTTL
	}
	return httpcache.Policy{Storable: lifetime > 0, Lifetime: lifetime}
}
