package target

import (
	"bytes"
	"cmp"
	"container/list"
	"net/http"
	"time"

	"github.com/cachedrill/cachedrill/internal/target/httpcache"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// browserBytes is the room that one route's browsers share.
	browserBytes = 128 << 20
	// copyOverhead is about what a copy takes beside its texts.
	copyOverhead = 900
)

// place is where a copy lies. Like a real browser's, it holds one variant at a time.
type place struct {
	persona, browser int
	url              string
}

// browserCopy is a reply that a browser holds. It has what the route extracted, and not the body.
// Once stored, only revalidating changes.
type browserCopy struct {
	place
	// watchedID is the key, if the run writes it.
	watchedID string
	variant   string
	reply     Reply
	header    http.Header
	policy    httpcache.Policy
	// asked is when the request for it was sent, from which RFC 9111 counts its age.
	asked time.Duration
	// born is when its body left the origin. A 304 does not move that, for it may be wrong.
	born time.Duration
	// visit fetched it. It is kept to revalidate a watched copy.
	visit        *visit
	revalidating bool
}

func (c *browserCopy) serve(reply *Reply) {
	own := reply.Value[:0]
	*reply = c.reply
	reply.Value = own
	reply.Value = append(reply.Value, c.reply.Value...)
	if reply.Fate == results.Answered {
		reply.Hit, reply.HitField = true, true
	}
}

// keepHeaders takes over those that decide the copy's fate.
func (c *browserCopy) keepHeaders(from http.Header) {
	for _, name := range []string{"Cache-Control", "Date", "Etag", "Expires", "Last-Modified", "Pragma", "Vary"} {
		if values := from.Values(name); len(values) > 0 {
			c.header[name] = values
		}
	}
}

// condition has the header lines that ask whether the copy is still right, and is empty if it has no validator.
// Browsers send both, so a server that goes by the date alone must get the chance to be wrong.
func (c *browserCopy) condition() (lines string) {
	if tag := c.header.Get("Etag"); tag != "" {
		lines = "If-None-Match: " + tag + "\r\n"
	}
	if modified := c.header.Get("Last-Modified"); modified != "" {
		lines += "If-Modified-Since: " + modified + "\r\n"
	}
	return lines
}

// usable reports whether a browser would serve the copy without waiting for the server.
func (c *browserCopy) usable(now time.Duration) bool {
	return c.policy.UsableWhileRevalidating(now - c.asked)
}

func (c *browserCopy) worthKeeping() bool {
	return c.policy.UsableWhileRevalidating(0) || c.policy.UsableOnError(0) || c.policy.Storable && c.condition() != ""
}

func (c *browserCopy) size() int {
	size := copyOverhead + len(c.url) + len(c.watchedID) + len(c.variant) + len(c.reply.Value)
	if c.visit != nil {
		size += copyOverhead/3 + len(c.visit.head) + len(c.url)
	}
	for _, values := range c.header {
		for _, value := range values {
			size += len(value)
		}
	}
	return size
}

// copies holds what fits its room. The least recently used go first, but those of
// written keys only after all others: an eviction must not shorten a stale window.
type copies struct {
	room    int
	byPlace map[place]*list.Element
	plain   *list.List
	watched *list.List
	// byID has the watched copies.
	byID map[string]map[*browserCopy]struct{}
}

func newCopies(room int) copies {
	return copies{room: room, byPlace: map[place]*list.Element{}, plain: list.New(), watched: list.New(), byID: map[string]map[*browserCopy]struct{}{}}
}

func copyIn(e *list.Element) *browserCopy { return e.Value.(*browserCopy) }

func (s *copies) listOf(c *browserCopy) *list.List {
	if c.watchedID != "" {
		return s.watched
	}
	return s.plain
}

func (s *copies) use(at place) *browserCopy {
	e := s.byPlace[at]
	if e == nil {
		return nil
	}
	s.listOf(copyIn(e)).MoveToFront(e)
	return copyIn(e)
}

// replace puts next in its place, or clears that if it may not be kept. It reports
// whether the room was made by dropping a copy that could still have answered.
func (s *copies) replace(next *browserCopy) (lost bool) {
	if e := s.byPlace[next.place]; e != nil {
		if copyIn(e).asked > next.asked {
			return false
		}
		s.remove(e)
	}
	if !next.worthKeeping() {
		return false
	}
	s.byPlace[next.place] = s.listOf(next).PushFront(next)
	if id := next.watchedID; id != "" {
		if s.byID[id] == nil {
			s.byID[id] = map[*browserCopy]struct{}{}
		}
		s.byID[id][next] = struct{}{}
	}
	for s.room -= next.size(); s.room < 0; {
		last := s.plain.Back()
		if last == nil {
			last = s.watched.Back()
		}
		lost = lost || copyIn(last).policy.UsableWhileRevalidating(next.asked-copyIn(last).asked)
		s.remove(last)
	}
	return lost
}

func (s *copies) remove(e *list.Element) {
	c := copyIn(e)
	s.listOf(c).Remove(e)
	s.room += c.size()
	delete(s.byPlace, c.place)
	delete(s.byID[c.watchedID], c)
}

// oldest returns, of a written key's copies that suit, the one that left the origin first.
func (s *copies) oldest(id string, suits func(*browserCopy) bool) *browserCopy {
	var oldest *browserCopy
	for c := range s.byID[id] {
		observes := c.reply.HasValue || c.reply.NotFound()
		if observes && suits(c) && (oldest == nil || c.olderThan(oldest)) {
			oldest = c
		}
	}
	return oldest
}

// olderThan breaks ties by what the copies hold, so that the map's order changes nothing.
func (c *browserCopy) olderThan(other *browserCopy) bool {
	if c.born != other.born {
		return c.born < other.born
	}
	return cmp.Or(bytes.Compare(c.reply.Value, other.reply.Value), cmp.Compare(c.persona, other.persona),
		cmp.Compare(c.browser, other.browser), cmp.Compare(c.url, other.url)) < 0
}
