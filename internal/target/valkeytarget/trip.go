package valkeytarget

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/system/valkeyctl"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// mostRedirects ends a chase between nodes that disagree.
const mostRedirects = 16

// trip takes some commands to their ends, under one deadline. Its memory serves one trip after another.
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
	var detours *sync.WaitGroup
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
				if t.settle(c, &replies[i]) {
					fills = append(fills, c)
				}
			default:
				detours = t.divert(c, n, replies[i].Error(), detours)
			}
		}
		commands = fills
	}
	if detours != nil {
		detours.Wait()
	}
}

func failed(result *valkey.ValkeyResult) bool {
	err := result.Error()
	return err != nil && !valkey.IsValkeyNil(err)
}

// divert follows a redirect beside the others, so that a paused node holds up only its own, or else fails the command.
func (t *trip) divert(c *command, from *node, err error, detours *sync.WaitGroup) *sync.WaitGroup {
	address, asking, redirected := valkeyctl.Redirect(err, from.address)
	if !redirected || c.redirects == mostRedirects {
		t.fail(c, from, err)
		return detours
	}
	to := t.routes.at(address)
	c.redirects++
	if !asking {
		t.routes.moved(c.key, to)
	}
	if detours == nil {
		detours = new(sync.WaitGroup)
	}
	detour := &trip{Target: t.Target, ctx: t.ctx, began: t.began}
	detours.Go(func() {
		// Two nodes that point at each other need a moment to agree.
		time.Sleep(time.Duration(max(c.redirects-2, 0)) * min(time.Millisecond, t.config.Timeout/1000))
		detour.send(to, []*command{c}, asking)
	})
	return detours
}

// roundTrip returns a reply for each command, or an error if none was sent. With asking, there is one command.
func (t *trip) roundTrip(n *node, commands []*command, asking bool) ([]valkey.ValkeyResult, error) {
	conn, err := n.take(t.ctx)
	if err != nil {
		t.routes.doubt(n)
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
		t.routes.doubt(n)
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
		reply.Err = t.routes.layout.Explain(n.address, err)
		if c.verb == fill {
			reply.Cause = "fill: " + reply.Cause
		}
	case t.ctx.Err() != nil || c.ended-t.began > t.config.Timeout:
		reply.Fate, reply.Cause, reply.Err = results.TimedOut, "timeout", context.DeadlineExceeded
	default:
		reply.Fail(t.routes.layout.Explain(n.address, err))
	}
}
