package shop

import (
	"strconv"
	"strings"
)

// Key is the name under which the running release caches a product.
func (s *Shop) Key(id string) string {
	if deploys := s.deploys.Load(); deploys > 0 {
		return keyPrefix(deploys) + "{" + id + "}"
	}
	return CacheKey(id)
}

// Deploy moves every server to a release with a new key format. The old entries stay, unread.
func (s *Shop) Deploy() { s.deploys.Add(1) }

// NextKeys is a pattern for the names that the next release will use.
func (s *Shop) NextKeys() string { return keyPrefix(s.deploys.Load()+1) + "*" }

func keyPrefix(deploys int64) string { return "product:v" + strconv.FormatInt(deploys+1, 10) + ":" }

// idIn is the reverse of Key.
func idIn(key string) string {
	_, tagged, _ := strings.Cut(key, "{")
	return strings.TrimSuffix(tagged, "}")
}
