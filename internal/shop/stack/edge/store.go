package edge

import (
	"container/list"
	"crypto/sha256"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/target/httpcache"
)

// key is a digest, so that a long URL or header takes no more room than a short one.
type key [sha256.Size]byte

func keyOf(config *shop.EdgeKey, request *fasthttp.Request) key {
	text := append(make([]byte, 0, 256), request.URI().PathOriginal()...)
	// No part can hold a line break, so none can pose as the next.
	add := func(part []byte) { text = append(append(text, '\n'), part...) }
	if config.Query {
		add(request.URI().QueryString())
	}
	for _, name := range config.Headers {
		add(request.Header.Peek(name))
	}
	for _, name := range config.Cookies {
		add(request.Header.Cookie(name))
	}
	return sha256.Sum256(text)
}

// reply is what the origin answered. It never changes.
type reply struct {
	key                       key
	status                    int
	contentType, cacheControl string
	body                      []byte
	policy                    httpcache.Policy
	received                  time.Duration
}

// store keeps the most recently used replies. Its owner locks it.
type store struct {
	room  int
	byKey map[key]*list.Element
	// byUse has the most recent first.
	byUse list.List
}

func newStore(room int) *store { return &store{room: room, byKey: map[key]*list.Element{}} }

func (s *store) get(k key) *reply {
	element := s.byKey[k]
	if element == nil {
		return nil
	}
	s.byUse.MoveToFront(element)
	r, _ := element.Value.(*reply)
	return r
}

func (s *store) put(r *reply) {
	s.remove(r.key)
	if s.byUse.Len() == s.room {
		oldest, _ := s.byUse.Back().Value.(*reply)
		s.remove(oldest.key)
	}
	s.byKey[r.key] = s.byUse.PushFront(r)
}

func (s *store) remove(k key) {
	if element := s.byKey[k]; element != nil {
		s.byUse.Remove(element)
		delete(s.byKey, k)
	}
}
