package httptarget

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// A service may know a client by its User-Agent, and show it its own writes while all others see an old copy. MediaWiki does.
const (
	userAgent   = "User-Agent"
	readerAgent = "cachedrill"
	writerAgent = "cachedrill-writer"
)

// maxAgentSearches is how often every choice may be refused before a 403 is taken to have another reason.
const maxAgentSearches = 2

// agents is the writer's search for a User-Agent that a firewall lets in.
type agents struct {
	// choices is in the order in which they are tried. If there are several, the last is the readers' own.
	choices []string
	chosen  atomic.Int32
	// A firewall may check only the requests that change something.
	inReads, inWrites agentSearch
	apart, warned     atomic.Bool
}

type agentSearch struct {
	found  atomic.Bool
	failed atomic.Int32
}

// writerAgents keeps a User-Agent for the whole target in front, since a site may ask for a contact there or let a drill in by it.
func writerAgents(config *target.Config, inputs target.Inputs) []string {
	headers := target.Headers{}.With("", config.Headers)
	if !headers.Names(userAgent) {
		return []string{writerAgent}
	}
	shared := headers.Value(userAgent)
	choices := []string{strings.TrimSpace(shared + " " + writerAgent), strings.TrimSpace(shared + " (2)")}
	// A firewall that wants the very text may still ignore its letter case.
	text, err := template.Expand(shared, inputs.Env)
	if err == nil && !strings.Contains(text, "${") {
		cases := []string{strings.ToUpper(text), strings.ToLower(text)}
		if other := slices.IndexFunc(cases, func(c string) bool { return c != text }); other >= 0 {
			choices = append(choices, cases[other])
		}
		if text != shared && inputs.Secret != nil {
			inputs.Secret(choices[len(choices)-1])
		}
	}
	return append(choices, shared)
}

// writerAgentsOf lists the writer's User-Agents on a route that sets none.
func (h *Client) writerAgentsOf(as role) []string {
	if as.effect != "" {
		return h.agents.choices
	}
	// The writer's reads must look like its writes.
	for _, name := range h.config.WriteNames() {
		headers := target.Headers{}.With("", h.config.Writes[name].Headers)
		if headers.Names(userAgent) && !strings.Contains(headers.Value(userAgent), "${value}") {
			return []string{headers.Value(userAgent)}
		}
	}
	return h.agents.choices
}

// hasWritersAgent leaves a purge the readers' headers, since a cache may purge only the copy that they select.
func hasWritersAgent(request *target.Request) bool {
	return request.Write || request.AsWriter && !request.Purge
}

// KeepAgentsApart implements target.Separator.
func (h *Client) KeepAgentsApart() { h.agents.apart.Store(true) }

// sendAsWriter is for a target with a User-Agent of its own. Until the writer has been let in, a 403 has it try its next
// choice at once: what was forbidden was not acted on. A password is sent only once, since each try may count against its account.
func (h *Client) sendAsWriter(r *route, a *attempt, reply *target.Reply, raw *capture) {
	agents, search := &h.agents, &h.agents.inReads
	if !a.repeatable() {
		search = &agents.inWrites
	}
	readers := len(agents.choices) - 1
	last := readers
	if agents.apart.Load() && a.request.Write && !a.request.Restores {
		last--
	}
	a.agent = min(int(agents.chosen.Load()), last)
	sendsPassword := a.step != nil && a.step.logsIn && !a.repeatable()
	searches := !sendsPassword && !search.found.Load() && (search.failed.Load() < maxAgentSearches || a.request.Restores)
	forbidden := func() bool { return reply.Status == http.StatusForbidden && reply.Fate == results.Unexpected }
	for tentative := a.tentative; ; a.agent++ {
		more := searches && a.agent < last
		a.tentative = tentative || more
		r.exchange(a, reply, raw)
		if more && forbidden() {
			a.held = nil
			reply.Reset()
			continue
		}
		if !tentative {
			h.showHeld(a.held)
		}
		break
	}
	switch {
	case forbidden() && !search.found.Load():
		search.failed.Add(1)
		// In a session, the login is the likelier reason.
		if last < readers && a.errand == nil && h.inputs.Warn != nil && !agents.warned.Swap(true) {
			h.inputs.Warn("warning: a write got 403 with every User-Agent that differs from the readers', and with theirs a service may hide stale copies; " +
				"if a firewall is the reason, name one that it lets in under the write's headers")
		}
	case reply.Fate == results.Answered && !sendsPassword:
		search.found.Store(true)
		agents.chosen.Store(max(agents.chosen.Load(), int32(a.agent)))
	}
}
