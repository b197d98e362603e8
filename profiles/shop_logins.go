package profiles

import (
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/workloads"
)

// A locked account's answer counts as degraded, so that an assertion can demand it or forbid it.
const shopLoginRoutes = `    login:
      method: POST
      path: "/logins/${id}"
      body: '{"password": "` + shop.Password + `"}'
      expect: [200, 423]
      hit: {header: X-Cache, equals: HIT}
      degraded: {json: locked, equals: true}
    wrong-password:
      method: POST
      path: "/logins/${id}"
      body: '{"password": "a guess"}'
      expect: [401, 423]
`

// withLogins adds the login routes only where they are used, since preflight tries every route.
func (p *Profile) withLogins(reach string) string {
	if !slices.ContainsFunc(p.Workloads, func(w workloads.Workload) bool { return w.Read == "login" || w.Read == "wrong-password" }) {
		return reach
	}
	const reads = "  reads:\n"
	return strings.Replace(reach, reads, reads+shopLoginRoutes, 1)
}
