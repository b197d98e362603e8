package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/undo"
)

// standby keeps a copy of the leader's journal, and is to a run on many pods what the watchdog is to one process.
// Its flag and its JSON field say "deputy", and cannot change: a pod of another version must start, to say that it is one.
type standby struct {
	*node

	mu     sync.Mutex
	leader string
	size   int64
	// took is when the last part came. See mirror.
	took   time.Duration
	closed bool
}

// runStandby follows like any other pod, and then undoes if the leader did not dismiss it.
func runStandby(ctx context.Context, n *node) error {
	s, status := &standby{node: n}, &statusServer{node: n, stop: func(string) {}}
	status.expect(0)
	routes := http.NewServeMux()
	routes.Handle("POST "+pollPath, status)
	routes.Handle("POST "+copyPath, forPods(n.trust, s.take))
	shut, err := n.serve(routes)
	if err != nil {
		return err
	}
	defer shut()

	f := newFollower(n)
	lost := f.follow(ctx)
	if lost == nil {
		status.finish(ctx, finalStatus{Left: pendingIn(n.dir, "the leader did not put it back")})
		return nil
	}
	if isRefusal(lost) && !f.joined() {
		return lost
	}
	s.until(s.takeOver)
	var end finalStatus
	if s.size > 0 {
		status.say("The leader is gone, so its standby puts everything back.")
		end.Left, err = s.undo(f.connectionsYAML(), status.say)
		if err != nil {
			end = finalStatus{Refusal: n.forUser(err), Left: pendingIn(n.dir, n.forUser(err))}
		}
	}
	status.expect(n.timing.Abandon)
	if !status.finish(ctx, end) {
		return lost
	}
	n.Log(n.forUser(lost))
	return nil
}

func (s *standby) take(part journalPart) (none struct{}, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leader = cmp.Or(s.leader, part.Leader)
	switch {
	case s.closed:
		return none, errors.New("the standby has taken over")
	case s.leader != part.Leader:
		return none, errors.New("the standby serves another leader")
	case part.From < 0, part.From > s.size:
		return none, errors.New("the standby lacks an earlier part")
	}
	fresh := part.Lines[min(s.size-part.From, int64(len(part.Lines))):]
	if err := appendDurably(filepath.Join(s.dir, journal.File), fresh); err != nil {
		return none, err
	}
	s.size, s.took = s.size+int64(len(fresh)), s.clock.Now()
	return none, nil
}

// takeOver reports whether the leader's lease is surely over, and then grants no other.
func (s *standby) takeOver() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = s.leader == "" || s.clock.Now()-s.took > s.timing.Silence
	return s.closed
}

// undo reaches the system by this pod's own profile, since the journal's has typed credentials masked.
func (s *standby) undo(connections string, say func(string)) (run.Leftovers, error) {
	j, pending, err := journal.Open(s.dir)
	if err != nil {
		return run.Leftovers{}, err
	}
	defer j.Close()
	if pending.Empty() {
		return run.Leftovers{}, nil
	}
	p, err := profile.ParseConnections(s.Files, connections, pending, profile.Options{Secrets: s.Secrets})
	if err != nil {
		return run.Leftovers{}, err
	}
	return undo.Journal(p, j, pending, connect.Access{Permissions: s.Spec.Permissions, Say: say})
}

// journalPart is the leader's journal from byte From on.
type journalPart struct {
	Leader string `json:"leader"`
	From   int64  `json:"from"`
	Lines  []byte `json:"lines,omitempty"`
}

var errNoStandby = errors.New("the standby, pod 1, no longer takes a copy of the undo journal")

// mirror copies the leader's journal to the standby, and holds the lease under which the leader may change things.
//
// The standby undoes no sooner than Silence after it took the last part. The lease ends a third earlier,
// counted from when that part was sent, and for good. So the leader has stopped before the standby begins.
type mirror struct {
	*node
	standby peer
	lease   time.Duration
	// lapse stops the run, even while a call hangs.
	lapse  *time.Timer
	closed clock.Event

	mu     sync.Mutex
	copied int64
	ends   time.Duration
	err    error
}

func startMirror(n *node, stopRun func(reason string)) *mirror {
	m := &mirror{node: n, standby: n.dial(n.Standby), lease: n.timing.Silence * 2 / 3, closed: n.clock.NewEvent()}
	m.ends = n.clock.Now() + m.lease
	m.lapse = time.AfterFunc(m.lease, func() { stopRun(errNoStandby.Error()) })
	go func() {
		for !m.closed.Wait(n.timing.Beat) {
			if m.catchUp() != nil {
				return
			}
		}
	}()
	return m
}

// catchUp returns nil once the standby has the whole journal, and only while the lease lasts.
func (m *mirror) catchUp() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err != nil {
		return m.err
	}
	failure := errors.New("it did not answer in time")
	for sent := m.clock.Now(); sent < m.ends; sent = m.clock.Now() {
		err := m.send(min(m.ends-sent, m.lease/2))
		if err == nil && m.clock.Now() < m.ends {
			m.ends = sent + m.lease
			m.lapse.Reset(m.ends - m.clock.Now())
			return nil
		}
		if err != nil {
			failure = err
		}
		if isRefusal(err) {
			break
		}
		m.clock.Sleep(m.timing.Beat / 2)
	}
	m.err = fmt.Errorf("%w: %w", errNoStandby, failure)
	m.lapse.Reset(0)
	return m.err
}

func (m *mirror) send(timeout time.Duration) error {
	text, err := readFrom(filepath.Join(m.dir, journal.File), m.copied, maxMessageSize/2)
	if err != nil {
		return err
	}
	part := journalPart{Leader: m.self, From: m.copied, Lines: wholeLines(text)}
	if err := m.standby.call(timeout, copyPath, part, &struct{}{}); err != nil {
		return err
	}
	m.copied += int64(len(part.Lines))
	return nil
}

// close hands over the last notes. If they are lost, the standby at worst undoes a second time.
func (m *mirror) close() {
	m.closed.Fire()
	_ = m.catchUp()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.err = errNoStandby
	m.lapse.Stop()
	m.standby.client.CloseIdleConnections()
}
