package fleet

import (
	"context"
	"errors"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/internal/run/runner"
)

// visit is the launcher's heartbeat and question. It says how much it has, so any visit can be lost or repeated.
// The seal, Number, Self and a refusal must stay as they are in every protocol: they tell of a version that does not fit.
type visit struct {
	// Number grows, so that a recorded visit cannot keep a run alive.
	Number uint64 `json:"number"`
	// Self is the process that is meant, once the launcher knows it.
	Self      string `json:"self,omitempty"`
	Recording int64  `json:"recording,omitempty"`
	Journal   int64  `json:"journal,omitempty"`
	Said      int    `json:"said,omitempty"`
	Stop      bool   `json:"stop,omitempty"`
	Leaving   bool   `json:"leaving,omitempty"`
	// Troubles has the lines of Way.Troubles. As bytes, their size in JSON is known.
	Troubles []byte `json:"troubles,omitempty"`
}

// news answers a visit.
type news struct {
	Self      string         `json:"self"`
	Said      []string       `json:"said,omitempty"`
	Progress  *live.Progress `json:"progress,omitempty"`
	Recording []byte         `json:"recording,omitempty"`
	Journal   []byte         `json:"journal,omitempty"`
	// More is set if a file goes on beyond this reply.
	More   bool    `json:"more,omitempty"`
	Ending *ending `json:"ending,omitempty"`
}

// ending is a pod's last word.
type ending struct {
	// Refusal says why the leader sent no load, or why the deputy did not try to undo.
	Refusal string        `json:"refusal,omitempty"`
	Unsaved string        `json:"unsaved,omitempty"`
	Left    run.Leftovers `json:"left"`
}

const (
	interrupted = "interrupted"
	// mostSaid bounds the memory for messages. The pod's log has them all.
	mostSaid = 1000
)

// desk is where the leader and the deputy receive the launcher.
type desk struct {
	*node
	stop func(reason string)

	mu       sync.Mutex
	visits   uint64
	attended bool
	// dueBy is when the launcher counts as gone.
	dueBy    time.Duration
	left     bool
	said     []string
	troubles []byte
	progress *live.Progress
	ending   *ending
}

func (d *desk) say(line string) {
	line = d.Secrets.Redact(line)
	d.Log(line)
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.said) < mostSaid {
		d.said = append(d.said, line)
	}
}

func (d *desk) show(progress live.Progress) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.progress = &progress
}

// expect gives the launcher that long to come.
func (d *desk) expect(within time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.dueBy = d.clock.Now() + within
}

func (d *desk) launcher() (attended, gone bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.attended, d.left || d.clock.Now() > d.dueBy
}

// podTroubles says why pods are missing, which only the launcher can ask the cluster.
func (d *desk) podTroubles() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return strings.FieldsFunc(string(d.troubles), func(r rune) bool { return r == '\n' })
}

// close keeps the last word on offer until the launcher has it or is gone. A pod that was told to end has less patience.
func (d *desk) close(ctx context.Context, end ending) (delivered bool) {
	end.Left = runner.Redact(end.Left, d.Secrets)
	if end.Left.Any() {
		d.Log(end.Left.Error())
	}
	d.mu.Lock()
	d.ending = &end
	d.mu.Unlock()
	unhurried := d.clock.Now()
	d.until(func() bool {
		if ctx.Err() == nil {
			unhurried = d.clock.Now()
		}
		_, gone := d.launcher()
		return gone || d.clock.Now()-unhurried > d.timing.Silence
	})
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.left
}

func (d *desk) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var v visit
	sealed, err := io.ReadAll(http.MaxBytesReader(w, r.Body, largestVisit))
	if err == nil {
		err = d.trust.unwrap(sealed, visitTo(d.Index), &v)
	}
	var reply news
	if err == nil {
		reply, err = d.receive(v)
	}
	if err != nil {
		http.Error(w, "this is for the launcher of one run", http.StatusForbidden)
		return
	}
	// The files are read after the ending, so that they are whole if that is set.
	if v.Self == d.self && !v.Leaving {
		err = d.attachFiles(v, &reply)
	}
	if err == nil {
		sealed, err = d.trust.wrap(reply, sealed)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	_, _ = w.Write(sealed) // the launcher asks again
}

func (d *desk) receive(v visit) (news, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if v.Number <= d.visits {
		return news{}, errors.New("an old visit")
	}
	d.visits = v.Number
	if v.Self != d.self {
		return news{Self: d.self}, nil
	}
	if v.Stop {
		d.stop(interrupted)
	}
	d.troubles = v.Troubles
	d.attended, d.left, d.dueBy = true, d.left || v.Leaving, d.clock.Now()+d.timing.Abandon
	reply := news{Self: d.self, Said: d.said[min(max(v.Said, 0), len(d.said)):], Progress: d.progress, Ending: d.ending}
	d.progress = nil
	return reply, nil
}

func (d *desk) attachFiles(v visit, reply *news) (err error) {
	reply.Recording, err = readFrom(filepath.Join(d.dir, saved.RecordingFile), v.Recording, chunk)
	if err != nil {
		return err
	}
	reply.Journal, err = readFrom(filepath.Join(d.dir, journal.File), v.Journal, chunk)
	reply.More = len(reply.Recording) == chunk || len(reply.Journal) == chunk
	return err
}
