package fleet

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/run/journal"
)

// journalPart is the leader's journal from byte From on.
type journalPart struct {
	Leader string `json:"leader"`
	From   int64  `json:"from"`
	Lines  []byte `json:"lines,omitempty"`
}

var errNoDeputy = errors.New("the deputy, pod 1, no longer takes a copy of the undo journal")

// mirror copies the leader's journal to the deputy, and holds the lease under which the leader may change things.
//
// The deputy undoes no sooner than Silence after it took the last part. The lease ends a third earlier,
// counted from when that part was sent, and for good. So the leader has stopped before the deputy begins.
type mirror struct {
	*node
	deputy peer
	lease  time.Duration
	// lapse stops the run, even while a call hangs.
	lapse  *time.Timer
	closed clock.Event

	mu     sync.Mutex
	copied int64
	ends   time.Duration
	err    error
}

func startMirror(n *node, stopRun func(reason string)) *mirror {
	m := &mirror{node: n, deputy: n.dial(n.Deputy), lease: n.timing.Silence * 2 / 3, closed: n.clock.NewEvent()}
	m.ends = n.clock.Now() + m.lease
	m.lapse = time.AfterFunc(m.lease, func() { stopRun(errNoDeputy.Error()) })
	go func() {
		for !m.closed.Wait(n.timing.Beat) {
			if m.catchUp() != nil {
				return
			}
		}
	}()
	return m
}

// catchUp returns nil once the deputy has the whole journal, and only while the lease lasts.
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
	m.err = fmt.Errorf("%w: %w", errNoDeputy, failure)
	m.lapse.Reset(0)
	return m.err
}

func (m *mirror) send(timeout time.Duration) error {
	text, err := readFrom(filepath.Join(m.dir, journal.File), m.copied, largestMessage/2)
	if err != nil {
		return err
	}
	part := journalPart{Leader: m.self, From: m.copied, Lines: wholeLines(text)}
	if err := m.deputy.call(timeout, copyPath, part, &struct{}{}); err != nil {
		return err
	}
	m.copied += int64(len(part.Lines))
	return nil
}

// close hands over the last notes. If they are lost, the deputy at worst undoes a second time.
func (m *mirror) close() {
	m.closed.Fire()
	_ = m.catchUp()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.err = errNoDeputy
	m.lapse.Stop()
	m.deputy.client.CloseIdleConnections()
}
