package httptarget

import (
	"bytes"
	"cmp"
	"hash/crc64"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// maxAddresses bounds the memory of who was shown what. Forgetting an address
// only loses evidence, and the popular ones come back at once.
const maxAddresses = 1 << 15

var addressTable = crc64.MakeTable(crc64.ECMA)

// searcher holds every reply against the personas' rules.
type searcher struct {
	rules []target.Rule
	// inBody finds each rule's text, if it has one.
	inBody []target.Finder
	// viewers is indexed by Request.Persona.
	viewers []viewer

	mu        sync.Mutex
	addresses []shownAt
}

// viewer is what the rules mean for one persona, or for requests without any.
type viewer struct {
	name string
	// bound has the rules that its replies can break, and private those of its own texts.
	bound, private results.RuleSet
	// contrasts has the must_see rules of others, and provokes the never_sees rules that its requests may make others break.
	contrasts, provokes results.RuleSet
}

// shownAt has the rules that a cache would break by repeating an earlier reply for the address.
type shownAt struct {
	address uint64
	atRisk  results.RuleSet
}

// newSearcher returns nil if there is nothing to search for.
func newSearcher(personas target.Personas, env func(string) (string, error)) *searcher {
	rules, _ := personas.Compile(env) // Validate has accepted them
	if len(rules) == 0 {
		return nil
	}
	s := &searcher{rules: rules, addresses: make([]shownAt, maxAddresses)}
	for _, r := range rules {
		s.inBody = append(s.inBody, target.BodyContains(r.Text))
	}
	for _, name := range append([]string{""}, personas.Names()...) {
		v := viewer{name: name}
		for i, r := range rules {
			own := r.Persona == name
			v.bound.Set(i, r.Kind != results.Private && own || r.Kind == results.Private && !target.Owns(rules, name, r.Text))
			v.private.Set(i, r.Kind == results.Private && own)
			v.contrasts.Set(i, r.Kind == results.MustSee && !own)
			v.provokes.Set(i, r.Kind == results.NeverSees && !own && (len(r.SentBy) == 0 || slices.Contains(r.SentBy, name)))
		}
		s.viewers = append(s.viewers, v)
	}
	return s
}

// search fills in reply.Search. decoding is the error from uncompressing the body.
func (r *route) search(m *target.Message, decoding error, sent *rendered, request *target.Request, reply *target.Reply) {
	if r.searcher == nil {
		return
	}
	v, found := &r.searcher.viewers[request.Persona], &reply.Search
	*found = results.Search{Done: true, Unreadable: decoding != nil, Viewer: v.name, Status: m.Status}
	if r.extractor.Hit != nil {
		found.Hit, found.HitField = r.extractor.Hit(m)
	}
	// offending has the rules that this reply breaks if it goes to someone whom they bind.
	var offending, present results.RuleSet
	r.searcher.searchHeaders(m, &found.InHeader)
	for i := range r.searcher.rules {
		if rule := &r.searcher.rules[i]; rule.Test != nil {
			holds, has := rule.Test(m)
			found.Matched.Set(i, holds)
			present.Set(i, has)
			offending.Set(i, has && !holds)
		} else if _, inBody := r.searcher.inBody[i](m); inBody || found.InHeader.Has(i) {
			found.Matched.Set(i, true)
			offending.Set(i, true)
		}
	}
	found.Broken = offending.And(v.bound)
	if found.Broken.Any() {
		found.Wrong = r.searcher.wrongValues(m, found.Broken)
	}
	found.Confirmed = offending.And(v.private).Or(present.And(v.bound))
	if m.Status == http.StatusNotModified || r.methodOf(request) == http.MethodHead && !offending.Any() {
		return
	}
	risked := offending.And(v.private.Or(v.contrasts).Or(v.provokes))
	// A request that got no forbidden text back shows something only if it is known to have passed the cache.
	if found.HitField && !found.Hit {
		risked = risked.Or(v.provokes)
	}
	atRisk := r.searcher.remember(r.addressOf(sent), risked, v.private)
	if reply.Fate == results.Answered && decoding == nil {
		found.Tested = atRisk.And(v.bound)
	}
}

// wrongValues has what the reply showed for each broken must_see rule, if a report may quote that.
func (s *searcher) wrongValues(m *target.Message, broken results.RuleSet) *results.WrongValues {
	var wrong *results.WrongValues
	for i := range s.rules {
		rule := &s.rules[i]
		if !broken.Has(i) || rule.Find == nil || rule.Quote == "" {
			continue
		}
		text, _ := rule.Find(m)
		if text != "" && target.MayQuoteSeen(s.rules, text) {
			wrong = cmp.Or(wrong, &results.WrongValues{})
			(*wrong)[i] = strings.Clone(text)
		}
	}
	return wrong
}

func (s *searcher) searchHeader(value []byte, found *results.RuleSet) {
	for i := range s.rules {
		found.Set(i, s.rules[i].Test == nil && bytes.Contains(value, s.rules[i].Text))
	}
}

// remember returns the rules that were at risk at the address, and adds more. Those in
// renewed stay only if they are risked again: a persona whose login ran out tests nothing.
func (s *searcher) remember(address uint64, risked, renewed results.RuleSet) results.RuleSet {
	s.mu.Lock()
	defer s.mu.Unlock()
	slot := &s.addresses[address%maxAddresses]
	var before results.RuleSet
	if slot.address == address {
		before = slot.atRisk
	} else if !risked.Any() {
		return before
	}
	*slot = shownAt{address, before.Without(renewed).Or(risked)}
	return before
}

// addressOf sums up all of a request but its headers, since any cache tells those parts apart.
func (r *route) addressOf(sent *rendered) uint64 {
	line, _, _ := bytes.Cut(sent.request, []byte("\r"))
	return crc64.Update(crc64.Update(r.originSum, addressTable, line), addressTable, sent.body)
}

// searchWith makes the routes search their replies, if the personas have rules.
func (h *Client) searchWith(s *searcher) {
	for _, r := range slices.Concat(h.reads, h.writes) {
		r.searcher, r.originSum = s, crc64.Checksum([]byte(r.origin.String()), addressTable)
	}
}
