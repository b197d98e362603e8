package shop

import (
	"strconv"
	"strings"
)

// Key is the name under which the running release caches a product's price.
func (s *Shop) Key(id string) string { return s.entries[0].key(id) }

// Deploy moves every server to a release with a new key format. The old entries stay, unread.
func (s *Shop) Deploy() { s.deploys.Store(s.latestDeploy.Add(1)) }

// Release numbers the running release.
func (s *Shop) Release() int64 { return s.deploys.Load() }

// RollBack moves every server back to an earlier release, and to the entries that it left.
func (s *Shop) RollBack(release int64) { s.deploys.Store(release) }

// NextKeys is a pattern for the names that the next release will give the first entry.
func (s *Shop) NextKeys() string {
	return s.entries[0].word + releaseAfter(s.latestDeploy.Load()+1) + "*"
}

// release is what the running release puts before the braces of each key.
func (s *Shop) release() string { return releaseAfter(s.deploys.Load()) }

func releaseAfter(deploys int64) string {
	if deploys == 0 {
		return ""
	}
	return "v" + strconv.FormatInt(deploys+1, 10) + ":"
}

func (e *entry) key(id string) string { return e.word + e.shop.release() + "{" + id + e.suffix }

func (e *entry) keyLength(release, id string) int {
	return len(e.word) + len(release) + len("{") + len(id) + len(e.suffix)
}

func (e *entry) writeKey(to *strings.Builder, release, id string) {
	to.WriteString(e.word)
	to.WriteString(release)
	to.WriteByte('{')
	to.WriteString(id)
	to.WriteString(e.suffix)
}

// idIn is the reverse of key.
func (e *entry) idIn(key string) string {
	_, tagged, _ := strings.Cut(key, "{")
	return strings.TrimSuffix(tagged, e.suffix)
}

// idIn is the reverse of Shop.Key.
func idIn(key string) string { return (&entry{suffix: "}"}).idIn(key) }
