package fleet

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/run/engine"
	"github.com/cachedrill/cachedrill/results"
)

// beat is a follower's whole state, so any beat can be lost or repeated.
type beat struct {
	Index int    `json:"index"`
	Self  string `json:"self"`
	Name  string `json:"name,omitempty"`
	// Leader is the process that the follower joined.
	Leader    string `json:"leader,omitempty"`
	HasOrders bool   `json:"has_orders,omitempty"`
	// Ready and Refusal are the two ends of its preflight.
	Ready   bool   `json:"ready,omitempty"`
	Refusal string `json:"refusal,omitempty"`
	// Stop asks that the whole run be stopped.
	Stop   string `json:"stop,omitempty"`
	Offset offset `json:"offset"`

	Phase engine.Phase `json:"phase,omitempty"`
	// Lines is the phase's recording from byte From on. Ended is set with the last of it.
	From    int64         `json:"from,omitempty"`
	Lines   []byte        `json:"lines,omitempty"`
	Ended   bool          `json:"ended,omitempty"`
	Late    time.Duration `json:"late,omitempty"`
	Problem string        `json:"problem,omitempty"`
}

// word answers a beat.
type word struct {
	Leader string             `json:"leader"`
	Orders *engine.Assignment `json:"orders,omitempty"`
	// Phase has its time zero at Zero on the leader's clock. Stop ends it early.
	Phase     engine.Phase  `json:"phase,omitempty"`
	Zero      time.Duration `json:"zero,omitempty"`
	Stop      string        `json:"stop,omitempty"`
	Dismissed bool          `json:"dismissed,omitempty"`
}

// member is a pod as the leader sees it. One with a Problem is out of the run for good.
type member struct {
	results.Worker
	self             string
	heard            time.Duration
	ready, dismissed bool
	// absorbed and ended are about the current phase.
	absorbed int64
	ended    bool
}

// crew is the leader's view of the other pods. It implements engine.Workers.
type crew struct {
	*node
	say     func(string)
	stopRun func(reason string)
	// world is the engine's clock.
	world clock.Clock

	mu sync.Mutex
	// members has pod 1 first.
	members  []member
	orders   *engine.Assignment
	refusal  string
	phase    engine.Phase
	zero     time.Duration
	stop     string
	recorder *results.Recorder
	// over dismisses all but the deputy, and disbanded that too.
	over, disbanded bool
}

func newCrew(n *node, say, stopRun func(string)) *crew {
	c := &crew{node: n, say: say, stopRun: stopRun, members: make([]member, n.Spec.Pods-1)}
	for i := range c.members {
		c.members[i].Index = i + 1
	}
	return c
}

func (c *crew) locked(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

func (c *crew) works(m *member) bool { return m.Index < c.Spec.Workers }

func (c *crew) hear(b beat) (word, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if b.Index < 1 || b.Index > len(c.members) {
		return word{}, fmt.Errorf("the run has no follower %d", b.Index)
	}
	m := &c.members[b.Index-1]
	switch {
	case b.Leader != "" && b.Leader != c.self:
		return word{}, fmt.Errorf("the leader that pod %d joined has been replaced", b.Index)
	case m.self != "" && m.self != b.Self:
		return word{}, fmt.Errorf("another pod has already joined as number %d, and none is restarted into a run", b.Index)
	case m.Problem != "":
		return word{}, fmt.Errorf("the run has gone on without pod %d: %s", b.Index, m.Problem)
	}
	m.self, m.Name, m.heard, m.ready = b.Self, b.Name, c.clock.Now(), m.ready || b.Ready
	if b.Refusal != "" && c.refusal == "" {
		c.refusal = fmt.Sprintf("on pod %d: %s", b.Index, b.Refusal)
	}
	if b.Stop != "" {
		c.stopRun(b.Stop)
	}
	if c.recorder != nil && b.Phase == c.phase && !m.ended {
		c.absorb(m, b)
	}
	w := word{Leader: c.self, Phase: c.phase, Zero: c.zero, Stop: c.stop}
	if !b.HasOrders {
		w.Orders = c.orders
	}
	w.Dismissed = c.disbanded || (c.over || m.Finished) && (!c.Spec.Deputy || m.Index != deputyPod)
	m.dismissed = w.Dismissed
	return w, nil
}

func (c *crew) absorb(m *member, b beat) {
	if b.From < 0 || b.From > m.absorbed {
		c.lose(m, "a part of its recording is missing")
		return
	}
	if max(b.Offset.Uncertainty.Abs(), b.Late.Abs()) > 24*time.Hour {
		c.lose(m, "it states times that no run can have")
		return
	}
	// What a lost reply has the follower send again is not counted again.
	if fresh := b.Lines[min(m.absorbed-b.From, int64(len(b.Lines))):]; len(fresh) > 0 {
		if err := c.recorder.Absorb(m.Index, fresh); err != nil {
			c.lose(m, "its recording cannot be read: "+err.Error())
			return
		}
		m.absorbed += int64(len(fresh))
	}
	before := m.Worker
	m.Offset, m.Uncertainty, m.ended = b.Offset.Ahead, max(m.Uncertainty, b.Offset.Uncertainty), b.Ended
	switch {
	case b.Ended && b.Problem != "":
		c.lose(m, b.Problem)
	case b.Ended && c.phase == engine.Load:
		m.Finished, m.StartedLate = true, b.Late
	}
	if m.Worker != before {
		c.recorder.Worker(m.Worker)
	}
}

func (c *crew) lose(m *member, problem string) {
	m.Problem = problem
	c.say(fmt.Sprintf("warning: pod %d is lost: %s", m.Index, problem))
	if c.recorder != nil && c.works(m) {
		c.recorder.Worker(m.Worker)
	}
}

// callRoll gives up on the silent.
func (c *crew) callRoll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.members {
		m := &c.members[i]
		if m.self == "" || m.Problem != "" || m.Finished || m.dismissed || c.clock.Now()-m.heard <= c.timing.Silence {
			continue
		}
		when := "before the load"
		if c.phase == engine.Load && m.heard > c.zero {
			when = "at " + units.Duration((m.heard - c.zero).Round(100*time.Millisecond))
		}
		c.lose(m, "it went silent "+when)
	}
}

// gathered reports whether there is nobody left to wait for. Pods have Start to join, and as long again from their orders to get ready.
func (c *crew) gathered(began, ordered time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	waiting, lost := false, false
	for i := range c.members {
		switch m, limit := &c.members[i], units.Duration(c.timing.Start); {
		case m.Problem != "":
		case m.self == "" && c.clock.Now()-began > c.timing.Start:
			c.lose(m, "it did not join within "+limit)
		case !m.ready && c.clock.Now()-ordered > c.timing.Start:
			c.lose(m, "it did not finish its preflight within "+limit)
		}
		waiting, lost = waiting || !c.members[i].ready, lost || c.members[i].Problem != ""
	}
	return !waiting || lost || c.refusal != ""
}

// roster lists the workers, and says why the run cannot begin, if a pod is missing.
func (c *crew) roster() (workers []results.Worker, missing, refusal string) {
	const mostNamed = 3
	c.mu.Lock()
	defer c.mu.Unlock()
	workers = []results.Worker{{Index: leaderPod, Name: c.name}}
	var problems []string
	for i := range c.members {
		m := &c.members[i]
		if c.works(m) {
			workers = append(workers, m.Worker)
		}
		if m.Problem != "" && len(problems) < mostNamed {
			problems = append(problems, fmt.Sprintf("pod %d is missing: %s", m.Index, m.Problem))
		}
	}
	return workers, strings.Join(problems, "; "), c.refusal
}

// Begin implements engine.Workers.
func (c *crew) Begin(phase engine.Phase, into *results.Recorder) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.phase, c.zero, c.stop, c.recorder = phase, c.clock.Now()+c.timing.Barrier, "", into
	into.Worker(results.Worker{Index: leaderPod, Name: c.name})
	for i := range c.members {
		m := &c.members[i]
		m.absorbed, m.ended, m.Uncertainty = 0, !c.works(m), 0
		if c.works(m) {
			into.Worker(m.Worker)
		}
	}
	return c.zero + ahead(c.world, c.clock)
}

// Stop implements engine.Workers.
func (c *crew) Stop(reason string) { c.locked(func() { c.stop = cmp.Or(c.stop, reason, "stopped") }) }

// Wait implements engine.Workers.
func (c *crew) Wait() {
	c.untilAll(func(m *member) bool { return m.ended })
	c.locked(func() { c.recorder = nil })
}

// disband returns once every pod has heard that it may go, or is lost.
func (c *crew) disband() {
	c.locked(func() { c.disbanded = true })
	began := c.clock.Now()
	c.untilAll(func(m *member) bool { return m.self == "" || m.dismissed || c.clock.Now()-began > c.timing.Silence })
}

func (c *crew) untilAll(done func(*member) bool) {
	c.until(func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		for i := range c.members {
			if m := &c.members[i]; m.Problem == "" && !done(m) {
				return false
			}
		}
		return true
	})
}
