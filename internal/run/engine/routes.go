package engine

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// keysTried is how many keys a route gets before it is called wrong: one product may be odd.
const keysTried = 3

// RouteProbe is what preflight saw of a read route.
type RouteProbe struct {
	Route, Key string
	Reply      target.Reply
	raw        target.Raw
}

// tryRoutes reads a key on every read route.
func (c *PreparedRun) tryRoutes() error {
	if c.profile.Target.IsValkey() {
		return c.tryValkey()
	}
	var problems problem.List
	for index, name := range c.profile.Target.ReadNames() {
		if c.profile.OnlyReadsBack(name) {
			continue
		}
		trial, err := c.tryReaders(index, name)
		problems.Add("target.reads."+name, err)
		c.Routes = append(c.Routes, trial)
		if err == nil {
			c.warnOf(&trial)
		}
	}
	return problems.Err()
}

// tryRoute sends the requests until one shows no mistake.
func (c *PreparedRun) tryRoute(index int, name string, requests []target.Request) (trial RouteProbe, err error) {
	for _, request := range requests {
		request.Route = index
		trial = RouteProbe{Route: name, Key: string((&workloads.Request{ID: request.ID, Path: request.Path}).Name())}
		if client, ok := c.env.Target.(target.Inspector); ok {
			trial.raw = client.Inspect(&request, &trial.Reply)
		} else {
			c.env.Target.Do(&request, &trial.Reply)
		}
		err = c.mistakeIn(&trial, !request.ShowsKey())
		if err == nil || trial.Reply.Unsent {
			break
		}
	}
	return trial, err
}

// sampleRequests picks keys of the route's own workloads, since a route need not serve
// every key. It prefers keys that exist: only those show the route's fields.
func (c *PreparedRun) sampleRequests(route string) []target.Request {
	var existing, absent []target.Request
	for _, w := range c.profile.Workloads {
		if w.Read != route && w.ReadBack != route && (!w.Writes() || !c.readsBack(route, w.Write)) {
			continue
		}
		if w.Type == workloads.Replay {
			for _, sample := range w.Samples() {
				request := target.Request{Client: []byte(w.Client)}
				ask(&request, &sample)
				if request.ShowsKey() {
					existing = append(existing, request)
				} else {
					absent = append(absent, request)
				}
			}
			continue
		}
		stream := w.Stream(streamOptions(c.profile))
		for range keysTried {
			var next workloads.Request
			switch {
			case !stream.Next(&next):
			case w.AsksForAbsent():
				absent = append(absent, target.Request{ID: next.ID, Absent: true, Malformed: len(w.Malformed) > 0, Client: []byte(w.Client), Query: slices.Clone(next.Query)})
			default:
				existing = append(existing, target.Request{ID: next.ID, Rank: next.Rank, Client: []byte(w.Client), Query: slices.Clone(next.Query)})
			}
		}
	}
	switch {
	case len(existing) > 0:
		return existing[:min(len(existing), keysTried)]
	case len(absent) > 0:
		return absent[:min(len(absent), keysTried)]
	}
	return []target.Request{{ID: []byte(c.profile.Catalog().ID(1)), Rank: 1}}
}

func (c *PreparedRun) readsBack(read, write string) bool {
	return c.profile.Target.Writes[write].RestoreFrom == read || c.profile.Target.Writes[write].StoredIn == read || slices.Contains(c.profile.Target.SeenBy(write), read)
}

// mistakeIn returns what a trial shows to be wrong with the profile. A target that
// times out or answers 5xx is a finding for the run instead.
func (c *PreparedRun) mistakeIn(t *RouteProbe, valueless bool) error {
	read, reply := c.profile.Target.Reads[t.Route], &t.Reply
	switch {
	case errors.Is(reply.Err, syscall.EMFILE):
		return errors.New("cachedrill has no open files to spare for a connection; raise the limit, as with ulimit -n 16384")
	case strings.Contains(reply.Problem(), "unknown authority"):
		return fmt.Errorf("the target cannot be reached: %s; name your CA's certificate, as in tls: {ca: ca.pem}", reply.Problem())
	case reply.Unsent, strings.Contains(reply.Cause, "TLS"), strings.Contains(reply.Cause, "certificate"):
		return fmt.Errorf("the target cannot be reached: %s; check the url and tls, and that the service is up", reply.Problem())
	case reply.Fate == results.Unexpected && reply.Status < http.StatusInternalServerError && reply.Status != http.StatusTooManyRequests:
		return fmt.Errorf("reading %q got %s; %s", t.Key, reply.Cause, remedyFor(reply.Status))
	case reply.Fate != results.Answered || valueless || reply.Degraded || reply.Status == http.StatusNotModified:
		return nil
	case read.Value != nil && !reply.HasValue:
		return problem.At("value", "the reply for %q has nothing at %s; %s", t.Key, read.Value, t.raw.Suggest(read.Value))
	case read.Version != nil && !reply.Version.Known:
		return problem.At("version", "the reply for %q has no whole number at %s; correct it, or remove version", t.Key, read.Version)
	}
	return nil
}

func remedyFor(status int) string {
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return "check the headers and the token"
	case status == http.StatusNotFound:
		return "check the path, and that the keys exist"
	case status/100 == 3:
		return "redirects are not followed, so give the final address"
	}
	return "check the request, or list the status under expect"
}

func (c *PreparedRun) warnOf(t *RouteProbe) {
	switch read := c.profile.Target.Reads[t.Route]; {
	case t.Reply.Fate != results.Answered:
		c.warnf("preflight read %q on the route %s and got: %s", t.Key, t.Route, t.Reply.Problem())
	case read.Hit != nil && !t.Reply.HitField:
		c.warnf("the reply for %q on the route %s has nothing at %s; if none has, hit_ratio has no evidence", t.Key, t.Route, read.Hit)
	}
}
