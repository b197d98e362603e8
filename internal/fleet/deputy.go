package fleet

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/undo"
)

// deputy keeps a copy of the leader's journal, and is to a run on many pods what the watchdog is to one process.
type deputy struct {
	*node

	mu     sync.Mutex
	leader string
	size   int64
	// took is when the last part came. See mirror.
	took   time.Duration
	closed bool
}

// standBy follows like any other pod, and then undoes if the leader did not dismiss it.
func standBy(ctx context.Context, n *node) error {
	d, desk := &deputy{node: n}, &desk{node: n, stop: func(string) {}}
	desk.expect(0)
	routes := http.NewServeMux()
	routes.Handle("POST "+visitPath, desk)
	routes.Handle("POST "+copyPath, forPods(n.trust, d.take))
	shut, err := n.serve(routes)
	if err != nil {
		return err
	}
	defer shut()

	f := newFollower(n)
	lost := f.follow(ctx)
	if lost == nil {
		desk.close(ctx, ending{Left: pendingIn(n.dir, "the leader did not put it back")})
		return nil
	}
	if isRefusal(lost) && !f.joined() {
		return lost
	}
	d.until(d.takeOver)
	var end ending
	if d.size > 0 {
		desk.say("The leader is gone, so its deputy puts everything back.")
		end.Left, err = d.undo(f.reachYAML(), desk.say)
		if err != nil {
			end = ending{Refusal: n.forUser(err), Left: pendingIn(n.dir, n.forUser(err))}
		}
	}
	desk.expect(n.timing.Abandon)
	if !desk.close(ctx, end) {
		return lost
	}
	n.Log(n.forUser(lost))
	return nil
}

func (d *deputy) take(part journalPart) (none struct{}, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.leader = cmp.Or(d.leader, part.Leader)
	switch {
	case d.closed:
		return none, errors.New("the deputy has taken over")
	case d.leader != part.Leader:
		return none, errors.New("the deputy serves another leader")
	case part.From < 0, part.From > d.size:
		return none, errors.New("the deputy lacks an earlier part")
	}
	fresh := part.Lines[min(d.size-part.From, int64(len(part.Lines))):]
	if err := appendDurably(filepath.Join(d.dir, journal.File), fresh); err != nil {
		return none, err
	}
	d.size, d.took = d.size+int64(len(fresh)), d.clock.Now()
	return none, nil
}

// takeOver reports whether the leader's lease is surely over, and then grants no other.
func (d *deputy) takeOver() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = d.leader == "" || d.clock.Now()-d.took > d.timing.Silence
	return d.closed
}

// undo reaches the system by this pod's own profile, since the journal's has typed credentials masked.
func (d *deputy) undo(reach string, say func(string)) (run.Leftovers, error) {
	j, pending, err := journal.Open(d.dir)
	if err != nil {
		return run.Leftovers{}, err
	}
	defer j.Close()
	if pending.Empty() {
		return run.Leftovers{}, nil
	}
	p, err := profile.ParseConnections(d.Files, reach, pending, profile.Options{Secrets: d.Secrets})
	if err != nil {
		return run.Leftovers{}, err
	}
	return undo.Journal(p, j, pending, connect.Access{Permissions: d.Spec.Permissions, Say: say})
}
