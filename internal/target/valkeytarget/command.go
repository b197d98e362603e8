package valkeytarget

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/base/digest"
	"github.com/cachedrill/cachedrill/internal/system/valkeyctl"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// maxRedirects ends a chase between nodes that disagree.
const maxRedirects = 16

// trip is the round trips of one batch of commands, with their redirects and fills, under one deadline. Its memory serves one trip after another.
type trip struct {
	*Target
	ctx   context.Context
	began time.Duration

	commands []command
	pending  []*command
	wire     []valkey.Completed
	// names has the bytes of the commands' keys.
	names []byte
	id    [1][]byte
}

func (t *Target) begin() *trip {
	trip := t.trips.Get().(*trip)
	trip.began = t.clock.Now()
	trip.ctx = t.contextFrom(trip.began)
	trip.commands, trip.pending, trip.names = trip.commands[:0], trip.pending[:0], trip.names[:0]
	return trip
}

func (t *trip) end() {
	// The client may yet send a command that was given up on, and must then find its key unchanged.
	for i := range t.commands {
		if t.commands[i].abandoned {
			return
		}
	}
	t.trips.Put(t)
}

// name is valid until the trip ends.
func (t *trip) name(id []byte) string {
	from := len(t.names)
	t.id[0] = id
	t.names = t.key.Append(t.names, t.id[:])
	return valkey.BinaryString(t.names[from:])
}

func (t *trip) add(verb verb, x *target.Exchange) {
	x.Reply.Reset()
	grows := len(t.commands) == cap(t.commands)
	t.commands = append(t.commands, command{
		verb: verb, key: t.name(x.Request.ID), request: x.Request, reply: x.Reply, keepValue: t.written[string(x.Request.ID)],
	})
	if grows {
		t.pending = t.pending[:0]
	}
	for i := len(t.pending); i < len(t.commands); i++ {
		t.pending = append(t.pending, &t.commands[i])
	}
}

// send puts commands to a node, then the fills of their misses, and follows redirects. It uses up the slice.
// Following is no retry: a node that redirects has not run the command.
func (t *trip) send(n *node, commands []*command, asking bool) {
	var redirects *sync.WaitGroup
	for len(commands) > 0 {
		replies, err := t.roundTrip(n, commands, asking)
		now, fills := t.clock.Now(), commands[:0]
		for i, c := range commands {
			c.ended = now
			switch {
			case err != nil:
				t.fail(c, n, err)
				c.reply.Unsent = true
			case now-t.began > t.config.Timeout:
				c.abandoned = true
				t.fail(c, n, context.DeadlineExceeded)
			case !failed(&replies[i]):
				if t.readResult(c, &replies[i]) {
					fills = append(fills, c)
				}
			default:
				redirects = t.redirectOrFail(c, n, replies[i].Error(), redirects)
			}
		}
		commands = fills
	}
	if redirects != nil {
		redirects.Wait()
	}
}

func failed(result *valkey.ValkeyResult) bool {
	err := result.Error()
	return err != nil && !valkey.IsValkeyNil(err)
}

// redirectOrFail follows a redirect beside the others, so that a paused node holds up only its own, or else fails the command.
func (t *trip) redirectOrFail(c *command, from *node, err error, redirects *sync.WaitGroup) *sync.WaitGroup {
	address, asking, redirected := valkeyctl.Redirect(err, from.address)
	if !redirected || c.redirects == maxRedirects {
		t.fail(c, from, err)
		return redirects
	}
	to := t.router.at(address)
	c.redirects++
	if !asking {
		t.router.moved(c.key, to)
	}
	if redirects == nil {
		redirects = new(sync.WaitGroup)
	}
	branch := &trip{Target: t.Target, ctx: t.ctx, began: t.began}
	redirects.Go(func() {
		// Two nodes that point at each other need a moment to agree.
		time.Sleep(time.Duration(max(c.redirects-2, 0)) * min(time.Millisecond, t.config.Timeout/1000))
		branch.send(to, []*command{c}, asking)
	})
	return redirects
}

// roundTrip returns a reply for each command, or an error if none was sent. With asking, there is one command.
func (t *trip) roundTrip(n *node, commands []*command, asking bool) ([]valkey.ValkeyResult, error) {
	conn, err := n.take(t.ctx)
	if err != nil {
		t.router.suspect(n)
		return nil, err
	}
	build := conn.client.B()
	t.wire = t.wire[:0]
	if asking {
		t.wire = append(t.wire, build.Asking().Build())
	}
	for _, c := range commands {
		t.wire = append(t.wire, t.render(build, c))
	}
	replies := conn.client.DoMulti(t.ctx, t.wire...)
	broken := slices.ContainsFunc(replies, func(r valkey.ValkeyResult) bool { return r.NonValkeyError() != nil })
	n.release(conn, broken)
	if broken {
		t.wire = nil // the client may still hold it
		t.router.suspect(n)
		for _, c := range commands {
			c.abandoned = true
		}
	}
	return replies[len(replies)-len(commands):], nil
}

// fail gives the reply a cause from a small, fixed set.
func (t *trip) fail(c *command, n *node, err error) {
	reply := c.reply
	reply.Reset()
	refusal, refused := valkey.IsValkeyErr(err)
	switch {
	case refused:
		reply.Fate, reply.Cause = results.Unexpected, causeOf(refusal.Error())
		reply.SetClass(target.Refused) // a command that got an error was not run
		if reply.Cause == "error WRONGTYPE" {
			reply.SetClass(target.WrongType)
		}
		reply.Err = t.router.layout.Explain(n.address, err)
		if c.verb == fill {
			reply.Cause = "fill: " + reply.Cause
		}
	case t.ctx.Err() != nil || c.ended-t.began > t.config.Timeout:
		reply.Fate, reply.Cause, reply.Err = results.TimedOut, "timeout", context.DeadlineExceeded
	default:
		reply.Fail(t.router.layout.Explain(n.address, err), false, "")
	}
}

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
	case c.verb == expiry && t.router.layout.Proxy():
		return build.Eval().Script(valkeyctl.ExpiryScript).Numkeys(1).Key(c.key).Build()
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

// readResult reads a reply that is no error, and reports whether the command has become a fill.
func (t *Target) readResult(c *command, result *valkey.ValkeyResult) bool {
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
//
// The value and the expiry take a command each, and a write between them would pair the old value with the new expiry.
// So the value is read again afterwards. A transaction or a script would need more grants.
func (t *Target) Snapshot(request *target.Request, reply *target.Reply) string {
	const tries = 10
	value := t.doOne(get, request, reply).whole
	for range tries {
		snapshot := t.withExpiry(value, request, reply)
		if snapshot == "" || snapshot == noEntry {
			return snapshot
		}
		before := value
		*reply = target.Reply{}
		value = t.doOne(get, request, reply).whole
		if reply.Hit && value == before {
			return snapshot
		}
	}
	*reply = target.Reply{Fate: results.Failed, Cause: "the entry keeps changing"}
	return ""
}

// withExpiry is the snapshot of a value that reply brought. It is empty if the expiry could not be read, and reply then says why.
func (t *Target) withExpiry(value string, request *target.Request, reply *target.Reply) string {
	if !reply.Hit {
		return noEntry
	}
	var second target.Reply
	const never, gone = -1, -2
	switch at := t.doOne(expiry, request, &second).number; {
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
