package httptarget

import (
	"net/http"
	"net/url"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// A read route with follow takes two steps, as a visitor does with a versioned URL: its path
// gives a link, and the link gives the value. The first step is a route of its own, after the named ones.

// linkRead is the first step of a route that has follow.
func linkRead(read target.Read) target.Read {
	call := read.Call
	call.Version = nil
	return target.Read{Call: call, Value: read.Follow, Hit: read.Hit, Browser: read.Browser}
}

// compileLinks needs the named read routes compiled, and valid.
func (h *Client) compileLinks(compile func(key string, read target.Read) *route) error {
	var problems problem.List
	for i, name := range h.config.ReadNames() {
		read := h.config.Reads[name]
		if read.Follow == nil {
			continue
		}
		key := "reads." + name + ".follow"
		if err := read.Follow.Validate(); err != nil {
			problems.Add(key, err)
		} else if h.reads[i].method != http.MethodGet {
			problems.Addf(key, "only a reply to GET is followed, and this route sends %s; remove this key", h.reads[i].method)
		} else {
			h.reads[i].link = len(h.reads)
			h.reads = append(h.reads, compile("reads."+name, linkRead(read)))
		}
	}
	return problems.Err()
}

// follows reports whether the request starts with a link. A logged path is sent as it stands.
func (h *Client) follows(request *target.Request) bool {
	return !request.Write && !request.Purge && h.reads[request.Route].link > 0 && len(request.Path) == 0
}

// follow sends both steps. If the first leads nowhere, its reply is the outcome.
func (h *Client) follow(request *target.Request, reply *target.Reply, send func(*target.Request, *target.Reply)) {
	first := *request
	first.Route = h.reads[request.Route].link
	send(&first, reply)
	if reply.Fate != results.Answered || request.Absent && !reply.HasValue {
		return
	}
	link, resent, setup := reply.Search, reply.Resent, reply.Setup
	defer func() {
		reply.Search.Include(link)
		reply.Resent, reply.Setup = reply.Resent || resent, reply.Setup+setup
	}()
	second := *request
	if request.Via == target.OldestCopy || request.Via == target.ReturningBrowser {
		if !reply.HasValue {
			return
		}
		// Old copies stay in the browsers, but a visitor reaches only those that a link still names.
		second.Via = target.WatchedBrowser
	}
	second.Path, second.Query = h.resolve(&first, reply), nil
	if second.Path == nil {
		status := reply.Status
		reply.Reset()
		reply.Status, reply.Fate, reply.Cause = status, results.Unexpected, "no link to follow"
		return
	}
	send(&second, reply)
}

// resolve returns the path and query that a reply links to. It is nil unless the link is relative,
// so that a reply cannot send the load, with its headers, to another host.
func (h *Client) resolve(asked *target.Request, reply *target.Reply) []byte {
	link, err := parseLink(string(reply.Value))
	if err != nil || len(reply.Value) == 0 || link.Scheme != "" || link.Host != "" {
		return nil
	}
	var sent rendered
	h.reads[asked.Route].render(&sent, asked, nil)
	_, from, _ := sent.head()
	base, err := url.ParseRequestURI(from)
	if err != nil {
		return nil
	}
	return []byte(base.ResolveReference(link).RequestURI())
}
