package valkeytarget

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/base/digest"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// pad brings a value up to its size.
const pad = "_"

type verb uint8

const (
	get verb = iota
	fill
	set
	expiry
)

// command is one request on its way.
type command struct {
	verb    verb
	key     string
	request *target.Request
	reply   *target.Reply
	// keepValue asks for the value of a hit, and rules out a fill.
	keepValue bool

	redirects int
	abandoned bool
	ended     time.Duration
	// whole is the value of a hit with its padding, and number is the answer to expiry.
	whole  string
	number int64
}

func (t *Target) render(build valkey.Builder, c *command) valkey.Completed {
	switch {
	case c.verb == get:
		return build.Get().Key(c.key).Build()
	case c.verb == fill:
		return build.Set().Key(c.key).Value(t.fillerFor(c.request.ID)).Nx().Px(t.nextTTL()).Build()
	case c.verb == expiry:
		return build.Pexpiretime().Key(c.key).Build()
	case c.request.Restores:
		return restoring(build, c.key, string(c.request.Value))
	}
	value := string(c.request.Value) + t.padding[:max(t.sizeOf(c.request.ID)-len(c.request.Value), 0)]
	if t.config.TTL == 0 {
		return build.Set().Key(c.key).Value(value).Keepttl().Build()
	}
	return build.Set().Key(c.key).Value(value).Px(t.nextTTL()).Build()
}

// settle reads a reply that is no error, and reports whether the command has become a fill.
func (t *Target) settle(c *command, result *valkey.ValkeyResult) bool {
	reply := c.reply
	reply.SetClass(target.OK)
	switch c.verb {
	case get:
		value, err := result.ToString()
		reply.HitField, reply.Hit = true, err == nil
		if reply.Hit && c.keepValue {
			c.whole = value
			reply.Value, reply.HasValue = appendShown(reply.Value, value), true
		}
		if !reply.Hit && t.config.Fill && !c.keepValue && !c.request.Absent {
			c.verb = fill
			return true
		}
	case expiry:
		c.number, _ = result.AsInt64() // it is no error, so it is a number
	case fill, set:
	}
	return false
}

// appendShown appends what a reply may show of an entry. The application's own are its users' data, so they are hashed.
func appendShown(dst []byte, value string) []byte {
	if strings.HasPrefix(value, target.WrittenMark) {
		return append(dst, strings.TrimRight(value, pad)...)
	}
	return digest.Append(dst, value)
}

// sizeOf gives a key the same size in every run and on every worker.
func (t *Target) sizeOf(id []byte) int {
	size := t.config.Sizes()
	return size.Min + int(xxhash.Sum64(id)%uint64(size.Max-size.Min+1))
}

func (t *Target) nextTTL() time.Duration {
	// Steps of the golden ratio cover the range evenly, and need no lock.
	share := float64(t.draws.Add(0x9e3779b97f4a7c15)) / (1 << 64)
	return t.config.TTL + time.Duration(share*float64(t.config.TTLJitter))
}

var knownErrors = []string{
	"ASK", "BUSY", "CLUSTERDOWN", "LOADING", "MASTERDOWN", "MISCONF", "MOVED", "NOAUTH", "NOPERM",
	"NOREPLICAS", "OOM", "READONLY", "TRYAGAIN", "WRONGPASS", "WRONGTYPE",
}

func causeOf(message string) string {
	if word, _, _ := strings.Cut(message, " "); slices.Contains(knownErrors, word) {
		return "error " + word
	}
	return "error reply"
}

// An original is noEntry, or a quoted value and then, if it expires, expiresAt and a Unix time in milliseconds.
// That survives JSON whatever the bytes, and can be read by whoever has to restore it by hand.
const (
	noEntry   = "no entry"
	expiresAt = " PXAT "
)

// Snapshot implements target.Cache. It keeps the moment of expiry, so that a restored entry does not live longer.
func (t *Target) Snapshot(request *target.Request, reply *target.Reply) string {
	value := t.one(get, request, reply).whole
	if !reply.Hit {
		return noEntry
	}
	var second target.Reply
	const never, gone = -1, -2
	switch at := t.one(expiry, request, &second).number; {
	case second.Fate != results.Answered:
		*reply = second
		return ""
	case at == gone:
		return noEntry
	case at == never:
		return strconv.Quote(value)
	default:
		return strconv.Quote(value) + expiresAt + strconv.FormatInt(at, 10)
	}
}

// Restored implements target.Cache. An entry that had an expiry may have reached it by now.
func (*Target) Restored(original, snapshot string) bool {
	quoted, _ := strconv.QuotedPrefix(original)
	return snapshot == original || snapshot == noEntry && strings.HasPrefix(original[len(quoted):], expiresAt)
}

func restoring(build valkey.Builder, key, original string) valkey.Completed {
	if original == noEntry {
		return build.Del().Key(key).Build()
	}
	quoted, _ := strconv.QuotedPrefix(original) // Do has checked it
	value, _ := strconv.Unquote(quoted)
	return build.Arbitrary("SET").Keys(key).Args(value).Args(strings.Fields(original[len(quoted):])...).Build()
}

// isOriginal reports whether Snapshot could have written the text.
func isOriginal(text string) bool {
	quoted, err := strconv.QuotedPrefix(text)
	if err != nil || quoted == text {
		return err == nil || text == noEntry
	}
	at, expires := strings.CutPrefix(text[len(quoted):], expiresAt)
	_, err = strconv.ParseUint(at, 10, 63)
	return expires && err == nil
}
