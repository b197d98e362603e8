package engine

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// clockDoubt is far more than a follower's clock may be off the leader's.
const clockDoubt = time.Second

// Assignment is what a follower needs of the leader's preflight. It holds no secret.
type Assignment struct {
	Workers int `json:"workers"`
	// ShopAt is for Access.ShopAt. It is empty unless the leader hosts the shop.
	ShopAt string `json:"shop_at,omitempty"`
	// Digest sums up the planned load and the written keys.
	Digest string `json:"digest"`
	// FillerMark begins the value of each fill, if the run makes any.
	FillerMark string `json:"filler_mark,omitempty"`
}

// digest tells a worker that was given other files or options from one that plans the same run.
func (c *PreparedRun) digest() string {
	p := c.profile
	plan, _ := json.Marshal([]any{c.Plan.Seed, c.Plan.Scale, c.Plan.Duration, c.Plan.Tick, c.Plan.Workloads, c.Plan.Reads}) // plain data
	text := fmt.Appendf(plan, "%d %q %q", p.Catalog().Len(), p.Catalog().ID(1), p.Catalog().ID(p.Catalog().Len()))
	for _, w := range p.Workloads {
		text = fmt.Appendf(text, " %.0f %q", w.Expected(p.Catalog(), p.Duration, p.Scale(), 0, p.Duration), w.DescribeLog())
	}
	for _, key := range c.written.All {
		text = fmt.Appendf(text, " %q", key.ID)
	}
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

// Follower sends one worker's share of the reads, and watches the keys that the leader writes.
// It never writes, samples a signal, injects a fault or restores.
type Follower struct{ checked *PreparedRun }

// Follow is a follower's preflight: it tries every read route. Its share is the world's, from
// Access.Share, because the browsers are divided on connecting. The leader needs Access.Share too.
func Follow(p *profile.Profile, env *run.Environment, assignment Assignment) (*Follower, error) {
	if share := env.Share; share.Index < 1 || share.Index >= share.Of || share.Of != assignment.Workers {
		return nil, fmt.Errorf("worker %d of %d cannot follow a leader of %d; give each worker its own index, and all the same count", share.Index, share.Of, assignment.Workers)
	}
	c := &PreparedRun{Plan: p.Plan(), profile: p, env: env, written: writes.Plan(p, env.WriteSystem(), true), phase: Load, follows: true}
	c.Plan.Target, c.Plan.Simulated, c.Plan.Workers = env.Description, env.Simulated, assignment.Workers
	if c.digest() != assignment.Digest {
		return nil, errors.New("this worker plans another load than the leader; give all workers the same image, key files and logs")
	}
	if err := c.tryRoutes(); err != nil {
		return nil, p.Locate(err)
	}
	c.doubtExistence()
	c.useFillerMark(assignment.FillerMark)
	return &Follower{c}, nil
}

// doubtExistence has a follower vouch for a key only until the leader could first delete it.
// It never learns of a create.
func (c *PreparedRun) doubtExistence() {
	p := c.profile
	for _, w := range p.Workloads {
		if !w.Writes() || p.Target.Writes[w.Write].Does() != target.Delete {
			continue
		}
		for _, id := range w.WrittenIDs(p.Catalog(), p.Seed) {
			c.written.Find([]byte(id)).DoubtFrom(w.At - clockDoubt)
		}
	}
}

// Run sends the follower's share of a phase whose time zero is the given reading of the world's clock,
// and streams its recording to out. Each phase needs a Stop of its own. If zero has passed, late says
// by how much, and what was due by then is counted as lost. Any other trouble but out's is in the recording.
func (f *Follower) Run(phase Phase, zero time.Duration, out io.Writer, stop *Stop) (late time.Duration, err error) {
	c := f.checked
	if phase == WarmUp {
		c = c.warmUpRun()
	}
	if c == nil || c.phase != phase {
		return 0, fmt.Errorf("the profile has no phase %q; give all workers the same profile and image", phase)
	}
	c.zero = zero
	r := c.newRun(out, stop, nil)
	// Catching up in one burst would be a load that nobody asked for, and could fail a sound target.
	late = max(r.clock.Now(), 0)
	if late > leadIn {
		r.missedUntil = late
	}
	end := r.follow()
	return late, r.recorder.Finish(r.clock.Now(), end)
}

func (r *execution) follow() results.End {
	finished, loaded := r.clock.NewEvent(), r.clock.NewEvent()
	background, browsers := clock.NewGroup(r.clock), clock.NewGroup(r.clock)
	background.Go(func() { r.stalls.watch(finished) })
	background.Go(func() { r.report(finished) })
	r.ready(background)
	browsers.Go(func() { r.closer.watchBrowsers(loaded) })

	end := results.End{At: r.sendLoad()}
	r.flight.wait()
	loaded.Fire()
	browsers.Wait()
	end.ClosingReads, end.Stopped = r.closer.wait(), r.stop.why()

	finished.Fire()
	background.Wait()
	return end
}

// report flushes a follower's recording at each whole second, as the leader does. The abort rules are the leader's to apply.
func (r *execution) report(finished clock.Event) {
	for running := true; running; {
		running = clock.Until(r.clock, max(r.clock.Now(), 0).Truncate(time.Second)+time.Second, finished)
		if usage, err := r.monitor.usage.read(r.clock.Now()); err == nil {
			r.recorder.Usage(usage)
		}
		if _, err := r.recorder.Flush(r.clock.Now()); err != nil {
			r.stop.Fire("the recording cannot be sent to the leader")
		}
	}
}

// watchBrowsers stands in for the closing looks on a follower, which does not hear of the writes.
// It looks often, which sends nothing, until the bound of the last planned write has surely expired.
func (c *closer) watchBrowsers(loaded clock.Event) {
	const looksPerBound, perKey = 20, 10 * time.Microsecond
	r := c.run
	var bounds []time.Duration
	for route := range c.bounds {
		if c.hasBrowsers(route) {
			bounds = append(bounds, c.bounds[route]...)
		}
	}
	first, last := clock.Forever, time.Duration(0)
	for _, w := range r.Plan.Workloads {
		if w.Writes {
			first, last = min(first, w.Span.From), max(last, w.Span.To)
		}
	}
	if len(bounds) == 0 || first == clock.Forever {
		return
	}
	period := max(min(slices.Min(bounds)/looksPerBound, 5*closingGrace), closingGrace, time.Duration(len(r.written.All))*perKey)
	end := last + r.profile.Target.Timeout + slices.Max(bounds) + closingGrace
	for at := first; !loaded.Fired() || r.clock.Now() < end; at = r.clock.Now() + period {
		if !clock.Until(r.clock, at, r.stop.event) {
			return
		}
		c.lookInAllBrowsers()
	}
	c.inAllBrowsers(func(key *writes.Key, route int) {
		c.throttle.Take()
		c.revalidate(key, route)
	})
}
