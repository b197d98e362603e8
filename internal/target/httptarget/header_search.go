package httptarget

import (
	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/internal/target/h2"
	"github.com/cachedrill/cachedrill/results"
)

// searchHeaders names each type, since a loop through an interface would allocate.
func (s *searcher) searchHeaders(m *target.Message, found *results.RuleSet) {
	switch headers := m.Headers.(type) {
	case *fasthttp.ResponseHeader:
		for _, value := range headers.All() {
			s.searchHeader(value, found)
		}
	case *wholeReply:
		for _, value := range headers.All() {
			s.searchHeader(value, found)
		}
	case *h2.Header:
		for _, value := range headers.All() {
			s.searchHeader(value, found)
		}
	}
}
