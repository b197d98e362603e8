package writes

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/clock"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/workloads"
)

const (
	// readAhead is how long before a write its key's source is read, and rereadAfter how long such a read stays good.
	readAhead   = 300 * time.Millisecond
	rereadAfter = 5 * time.Second
)

// followUps are the pauses before the reads that look for a key's first write, until one shows it.
var followUps = []time.Duration{0, 200 * time.Millisecond, time.Second, 2 * time.Second}

// guard reads a key's source of truth just before and just after it is written. The read before finds a value
// that someone else has written since preflight, and the read after finds damage. No write waits for either.
type guard struct {
	keys   *Keys
	client *client
	run    clock.Clock
	stop   func(reason string)
	ended  clock.Event
	tasks  *clock.Group
	reads  atomic.Int64

	mu      sync.Mutex
	queue   []func()
	workers int
}

// Guard watches over the writes of a load that is timed by run, and calls stop if one does damage.
// Its result ends that, and returns how many reads it took.
func (ks *Keys) Guard(run clock.Clock, streams func(workloads.Workload) *workloads.Stream, stop func(reason string)) (end func() (reads int64)) {
	if ks.disposable() || !ks.Restores() {
		return func() int64 { return 0 }
	}
	g := &guard{keys: ks, client: ks.newClient(2 * SideRate(ks.profile)), run: run, stop: stop, ended: run.NewEvent(), tasks: clock.NewGroup(run)}
	g.client.impatient, g.client.maxRate = true, g.client.rate
	ks.guard = g
	for _, w := range ks.profile.Workloads {
		if w.Writes() {
			g.tasks.Go(func() { g.readAheadOf(streams(w), ks.route(w.Write)) })
		}
	}
	return func() int64 {
		g.ended.Fire()
		g.tasks.Wait()
		ks.guard = nil
		return g.reads.Load()
	}
}

// readAheadOf follows a second copy of a workload's schedule.
func (g *guard) readAheadOf(stream *workloads.Stream, via *route) {
	readAgainAt := map[*Key]time.Duration{}
	var next workloads.Request
	for stream.Next(&next) {
		k, due := g.keys.Find(next.ID), next.Due
		o := k.use(via.index).original
		if o == nil || !o.hasSource || due < readAgainAt[k] {
			continue
		}
		readAgainAt[k] = due + rereadAfter
		if !clock.Until(g.run, due-readAhead, g.ended) {
			return
		}
		g.add(func() {
			if g.run.Now() >= due {
				return
			}
			g.reads.Add(1)
			if err := k.readBeforeWrite(g.client, o); err != nil {
				g.stop(err.Error())
			}
		})
	}
}

// readBeforeWrite brings the original up to date.
func (k *Key) readBeforeWrite(c *client, o *original) error {
	source := o.checks[0]
	r := k.read(c, source.route)
	holds := k.place(o, source, r)
	k.mu.Lock()
	unwritten := !o.pending
	othersValue := holds == holdsOther && (unwritten || source.shown)
	if unwritten && o.reply != nil && source == o.documentCheck() && (holds == holdsOriginal || othersValue && !r.absent) && len(r.body) <= maxReply {
		o.reply, o.readAt = r.body, k.set.now()
	}
	k.mu.Unlock()
	if !othersValue {
		return nil
	}
	return k.adopt(o, source, r)
}

func (g *guard) afterWrite(w *Write, said answer, reply *target.Reply) {
	if reply.Status == http.StatusTooManyRequests {
		g.client.adapt(true, reply, 0) // what the target allows is for the load first
	}
	k, o := w.key, w.use.original
	if o == nil || !o.hasSource || said == refused || said == unsent {
		return
	}
	k.mu.Lock()
	first := !o.guarded
	o.guarded = true
	k.mu.Unlock()
	if first {
		g.followUp(k, w.use, followUps)
	}
}

func (g *guard) followUp(k *Key, u *use, pauses []time.Duration) {
	read := func() {
		g.reads.Add(1)
		shown, damaged := k.readAfterWrite(g.client, u)
		if len(damaged) > 0 {
			g.stop(damageReason(k, u.route, damaged))
		}
		if !shown && len(pauses) > 1 {
			g.followUp(k, u, pauses[1:])
		}
	}
	g.tasks.Go(func() {
		if !g.ended.Wait(pauses[0]) {
			g.add(read)
		}
	})
}

func (k *Key) readAfterWrite(c *client, u *use) (shown bool, damaged []string) {
	o := u.original
	r := k.read(c, o.checks[0].route)
	if k.place(o, o.checks[0], r) != holdsWritten {
		return false, nil
	}
	return true, k.compareAfterWrite(o, u.route, r)
}

func damageReason(k *Key, via *route, fields []string) string {
	return fmt.Sprintf("a write through the route %s also changed %s of %q", via.name, listFields(fields), k.ID)
}

// add queues a read. A burst of writes then brings no burst of reads.
func (g *guard) add(read func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.queue = append(g.queue, read)
	if g.workers < g.client.inFlight {
		g.workers++
		g.tasks.Go(func() {
			for read := g.take(); read != nil; read = g.take() {
				read()
			}
		})
	}
}

// take returns nil to a worker that is no longer needed.
func (g *guard) take() func() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.queue) == 0 || g.ended.Fired() {
		g.workers--
		return nil
	}
	read := g.queue[0]
	g.queue = g.queue[1:]
	return read
}
