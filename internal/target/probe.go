package target

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/target/httpcache"
	"github.com/cachedrill/cachedrill/results"
)

// Probe is one read that preflight sent, and what its reply shows.
type Probe struct {
	Route, Key string
	Reply      Reply
	// Mistake is what the reply shows to be wrong with the profile, with the key from the profile's top and a remedy.
	// A target that times out or fails is no mistake, but a finding for the run.
	Mistake error
	// Conclusive is set if reading another key could not clear the Mistake.
	Conclusive bool
	// Warning, if set, is worth telling although there is no Mistake.
	Warning string
	// Summary, if set, is all that Describe says of an answer.
	Summary string
	// Policy is what an HTTP reply allows a shared cache to do.
	Policy httpcache.Policy

	read Read
}

// Probe sends a read before the load, and judges the reply. key is how messages name what was asked for.
func (c *Config) Probe(to Target, request *Request, key string) Probe {
	route := c.ReadNames()[request.Route]
	if prober, judges := to.(Prober); judges {
		p := prober.Probe(request)
		p.Route = route
		return p
	}
	p := Probe{Route: route, Key: key, read: c.Reads[route]}
	var raw Raw
	if inspector, inspects := to.(Inspector); inspects {
		raw = inspector.Inspect(request, &p.Reply)
		// Without a Date, an Expires lies in the past of this moment, and so states no lifetime.
		p.Policy = httpcache.PolicyOf(httpcache.Shared, raw.Status, raw.Header, time.Unix(1<<40, 0))
	} else {
		to.Do(request, &p.Reply)
	}
	if accepter, accepts := to.(NullAccepter); accepts && p.Reply.Fate == results.Answered && !p.Reply.Degraded && raw.IsNull(p.read.Value) {
		accepter.AcceptNull(request.Route)
		p.Reply.Value, p.Reply.HasValue, p.Reply.NoValue = []byte("null"), true, false
	}
	p.Mistake = c.Unreachable(route, &p.Reply, raw)
	p.Conclusive = p.Mistake != nil
	if p.Mistake == nil {
		p.Mistake = problem.Under("target.reads."+route, p.mistake(request, raw))
	}
	switch {
	case p.Mistake != nil:
	case p.Reply.Fate != results.Answered:
		p.Warning = fmt.Sprintf("preflight read %q on the route %s and got: %s", key, route, p.Reply.Problem())
	case p.Reply.OtherKey != "":
		p.Warning = fmt.Sprintf("the reply for %q on the route %s has another key at %s; that counts as a leak, so correct id if it is not where the key is", key, route, p.read.ID)
	case p.read.Hit != nil && !p.Reply.HitField:
		p.Warning = fmt.Sprintf("the reply for %q on the route %s has nothing at %s; if none has, hit_ratio has no evidence", key, route, p.read.Hit)
		if p.read.Hit.CSS != "" {
			p.Warning += "; " + raw.Suggest(&p.read.Hit.Field)
		}
	case escapesAddress(p.read.Path, request):
		p.Warning = fmt.Sprintf("the key %q on the route %s looks like an address%s", key, route, slashNote(p.read.Path, request))
	}
	return p
}

func (p *Probe) mistake(request *Request, raw Raw) error {
	read, reply := p.read, &p.Reply
	switch class := reply.Class(); {
	case reply.Fate == results.Unexpected && class == OK && read.Follow != nil && raw.Status != 0 && !raw.has(read.Follow):
		return problem.At("follow", "the reply for %q has nothing at %s; %s", p.Key, read.Follow, raw.Suggest(read.Follow))
	case reply.Fate == results.Unexpected && class != ServerError && class != Throttled && class != NotModified:
		return fmt.Errorf("reading %q got %s; %s", p.Key, reply.Cause, remedyFor(reply)+slashNote(read.Path, request))
	case reply.Fate != results.Answered || !request.ShowsKey() || reply.Degraded || class == NotModified:
		return nil
	case read.Value != nil && !reply.HasValue:
		return problem.At("value", "the reply for %q has nothing at %s; %s", p.Key, read.Value, raw.Suggest(read.Value))
	case read.ID != nil && !reply.HasID && class == OK:
		return problem.At("id", "the reply for %q has nothing at %s; %s", p.Key, read.ID, raw.Suggest(read.ID))
	case read.Version != nil && !reply.Version.Known && read.Version.CSS != "" && !raw.has(read.Version):
		return problem.At("version", "the reply for %q has nothing at %s; %s", p.Key, read.Version, raw.Suggest(read.Version))
	case read.Version != nil && !reply.Version.Known:
		return problem.At("version", "the reply for %q has no whole number at %s; correct it, or remove version", p.Key, read.Version)
	}
	return nil
}

func remedyFor(reply *Reply) string {
	switch class := reply.Class(); {
	case class == Unauthorised:
		return "check the headers and the token, or that the route has a session whose user may read it"
	case reply.Status == http.StatusNotFound:
		return "check the path, and that the keys exist"
	case class == Redirected:
		return "redirects are not followed, so give the final address, or a session if it leads to a login"
	}
	return "check the request, or list the status under expect"
}

// Describe says in one line what was read. redact takes the secrets out of a value.
func (p *Probe) Describe(redact func(string) string) string {
	reply := &p.Reply
	switch {
	case reply.Fate != results.Answered:
		return fmt.Sprintf("%q: %s", p.Key, reply.Problem())
	case p.Summary != "":
		return fmt.Sprintf("%q: %s", p.Key, p.Summary)
	}
	parts := []string{fmt.Sprintf("%q: status %d", p.Key, reply.Status)}
	if reply.HasValue {
		parts = append(parts, fmt.Sprintf("value %.80q", redact(string(reply.Value))))
	}
	if reply.Version.Known {
		parts = append(parts, fmt.Sprintf("version %d", reply.Version.Number))
	}
	mark := func(name string, defined, carried, holds bool) {
		switch {
		case holds:
			parts = append(parts, name)
		case carried:
			parts = append(parts, "not "+name)
		case defined:
			parts = append(parts, "no "+name+" field")
		}
	}
	mark("hit", p.read.Hit != nil, reply.HitField, reply.Hit)
	mark("degraded", p.read.Degraded != nil, reply.DegradedField, reply.Degraded)
	return strings.Join(parts, ", ")
}
