package stack

import (
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/stack/web"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// loginRoute is a read route that sends a password.
type loginRoute struct {
	password string
	expected []int
}

// loginRoutes returns them by their index among the read routes.
func loginRoutes(config *target.Config) map[int]loginRoute {
	routes := map[int]loginRoute{}
	for i, name := range config.ReadNames() {
		if read := config.Reads[name]; gjson.Get(read.Body, "password").Exists() {
			routes[i] = loginRoute{gjson.Get(read.Body, "password").Str, read.Expect}
		}
	}
	return routes
}

func (d *direct) login(route loginRoute, id string, reply *target.Reply) {
	began := d.clock.Now()
	admission, err := d.shop.Login(id, route.password)
	switch reply.Status = web.LoginStatus(admission); {
	case d.clock.Now()-began > d.timeout:
		*reply = target.Reply{Fate: results.TimedOut, Cause: "timeout"}
	case err != nil:
		unexpected(reply, http.StatusServiceUnavailable)
	case !slices.Contains(route.expected, reply.Status):
		unexpected(reply, reply.Status)
	case route.password == shop.Password:
		reply.Hit, reply.HitField = admission == shop.AdmittedFromCache, true
		reply.Degraded, reply.DegradedField = admission == shop.Locked, true
	}
}
