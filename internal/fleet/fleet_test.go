package fleet

import (
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
)

// The runs mostly wait, so they all go at once, however few the cores.
func TestRuns(t *testing.T) {
	slow.Skip(t)
	var all sync.WaitGroup
	for name, run := range map[string]func(*testing.T){
		"three workers":        threeWorkers,
		"the shop":             theShop,
		"Ctrl-C":               ctrlC,
		"an evicted pod":       evictedPod,
		"a lost leader":        lostLeader,
		"a lost standby":       lostStandby,
		"a lost follower":      lostFollower,
		"a lost launcher":      lostLauncher,
		"a missing worker":     missingWorker,
		"a late launcher":      lateLauncher,
		"a missing leader":     missingLeader,
		"a refusing preflight": refusingPreflight,
		"another version":      anotherVersion,
		"strangers and twins":  strangersAndTwins,
		"every worker fills":   fillsOfAllWorkers,
		"fills, and no leader": fillsOfALostLeader,
	} {
		all.Go(func() { t.Run(name, run) })
	}
	all.Wait()
}

func threeWorkers(t *testing.T) {
	const skew = 3 * time.Minute
	r := newRig(t, 3, readsOnly, "warm_up=1s")
	r.lossy.Store(true)
	pods := []*process{r.start(0), r.start(1), r.start(2, func(p *Pod) { p.Skew = skew })}
	recording := r.saved(r.launch())
	var due int64
	for _, cell := range recording.Cells {
		due += cell.Due
	}
	if due != 60 || len(recording.Workers) != 3 || recording.End.Stopped != "" {
		t.Fatalf("%d requests were due, from %+v; the end is %+v", due, recording.Workers, recording.End)
	}
	for _, worker := range recording.Workers {
		if !worker.Finished || worker.Problem != "" || worker.Sent == 0 || (worker.Uncertainty > 0) != (worker.Index > 0) {
			t.Errorf("%+v", worker)
		}
	}
	if got := recording.Workers[2].Offset; (got - skew).Abs() > patience {
		t.Errorf("the skewed worker's offset is %s", got)
	}
	r.awaitEnd(pods...)
	r.must(errors.Join(pods[0].err, pods[1].err, pods[2].err))
}

func theShop(t *testing.T) {
	r := newRig(t, 2, "shop: {}\nkeys: {count: 20, format: \"k${n}\"}\nduration: 1s\nworkloads: [{name: browse, type: zipf, rate: 40/s, arrivals: even}]\n")
	r.startAll()
	if follower := r.saved(r.launch()).Workers[1]; !follower.Finished || follower.Sent == 0 {
		t.Errorf("%+v", follower)
	}
}

func ctrlC(t *testing.T) {
	r, pods, polled := newFaultRig(t, 1)
	r.interrupt()
	wantWords(t, r.saved(polled).End.Stopped, "interrupted")
	r.wantPutBack()
	r.awaitEnd(pods...)
	if len(pods) != 2 || exists(filepath.Join(pods[1].files, "undid")) {
		t.Error("a lone worker should have a standby, with nothing to do")
	}
}

func evictedPod(t *testing.T) {
	r, pods, polled := newFaultRig(t, 3)
	pods[2].terminate()
	recording := r.saved(polled)
	wantWords(t, recording.End.Stopped, "told pod 2 to end")
	r.wantInconclusive(recording)
	r.wantPutBack()
	r.awaitEnd(pods...)
}

func lostLeader(t *testing.T) {
	r, pods, polled := newFaultRig(t, 3)
	r.await("a second of the recording", func() bool {
		recording, err := saved.ReadRecording(r.folder.Path)
		return err == nil && len(recording.Cells) > 0
	})
	r.unreachable[0].Store(true)
	r.relays[0].cut()
	r.relays[1].cut()
	recording := r.saved(polled)
	if recording.End != nil || len(recording.Cells) == 0 || !exists(filepath.Join(pods[1].files, "undid")) {
		t.Errorf("want a recording that breaks off, and an undo by the standby; got %d cells and the end %+v", len(recording.Cells), recording.End)
	}
	wantWords(t, recording.Workers[0].Problem, "it was lost")
	r.wantInconclusive(recording)
	r.wantPutBack()
	r.awaitEnd(pods...)
	if pods[1].err != nil {
		t.Errorf("the standby did its job, and failed with: %v", pods[1].err)
	}
}

func lostStandby(t *testing.T) {
	r, pods, polled := newFaultRig(t, 1)
	r.relays[1].cut()
	wantWords(t, r.saved(polled).End.Stopped, errNoStandby.Error())
	r.wantPutBack()
	r.awaitEnd(pods...)
}

func lostFollower(t *testing.T) {
	r := newRig(t, 2, readsOnly)
	pods, polled := r.startAll(), r.launch()
	r.await("the load", func() bool { return r.reads.Load() > 10 })
	r.relays[0].cut()
	recording := r.saved(polled)
	wantWords(t, recording.Workers[1].Problem, "it went silent")
	r.wantInconclusive(recording)
	r.awaitEnd(pods...)
	wantWords(t, pods[1].err, "the leader cannot be reached")
}

func lostLauncher(t *testing.T) {
	r, pods, polled := newFaultRig(t, 2)
	r.unreachable[0].Store(true)
	r.unreachable[1].Store(true)
	r.awaitEnd(pods...)
	if exists(r.mark()) || r.changedKeys() > 0 {
		t.Error("the abandoned run did not put everything back")
	}
	outcome, err := polled()
	r.must(err)
	wantWords(t, outcome.Unknown, "not known what was put back")
}

func missingWorker(t *testing.T) {
	r := newRig(t, 2, readsOnly)
	leader := r.start(0, func(p *Pod) { p.Spec.Timing.Start = 2 * time.Second })
	recording := r.saved(r.launch())
	wantWords(t, recording.Workers[1].Problem, "did not join within 2s")
	wantWords(t, recording.Warnings, "Pod 1 cannot start: ErrImagePull")
	r.wantInconclusive(recording)
	if len(recording.Cells) > 0 {
		t.Error("load was sent")
	}
	r.awaitEnd(leader)
}

// lateLauncher arrives after the leader has given up on a worker.
func lateLauncher(t *testing.T) {
	r := newRig(t, 2, readsOnly)
	var gaveUp atomic.Bool
	leader := r.start(0, func(p *Pod) {
		p.Spec.Timing.Start, p.Spec.Timing.Abandon = 500*time.Millisecond, patience
		p.Log = func(line string) {
			if strings.Contains(line, "did not join") {
				gaveUp.Store(true)
			}
		}
	})
	r.await("the start timeout", gaveUp.Load)
	time.Sleep(10 * r.spec.Timing.Beat)
	wantWords(t, r.saved(r.launch()).Workers[1].Problem, "did not join within 500ms")
	r.awaitEnd(leader)
	r.must(leader.err)
}

func missingLeader(t *testing.T) {
	r := newRig(t, 2, readsOnly)
	r.spec.Timing.Start = 100 * time.Millisecond
	r.unreachable[0].Store(true)
	follower := r.start(1)
	recording := r.saved(r.launch())
	wantWords(t, recording.Workers[0].Problem, "the image cannot be pulled")
	r.wantInconclusive(recording)
	r.awaitEnd(follower)

	r.spec.Timing.Start = time.Hour
	polled := r.launch()
	r.interrupt()
	if _, err := polled(); !errors.Is(err, preflight.ErrStopped) {
		t.Errorf("Ctrl-C gave %v", err)
	}
}

func refusingPreflight(t *testing.T) {
	r := newRig(t, 1, "target:\n  url: URL\n  reads:\n    item: {path: \"/items/${id}\", value: {json: cost}}\nkeys: {count: 20}\nduration: 1s\nworkloads: [{name: browse, type: zipf, rate: 9/s}]\n")
	pods := r.startAll()
	_, err := r.launch()()
	wantWords(t, err, r.spec.Source+":4")
	r.awaitEnd(pods...)
}

func anotherVersion(t *testing.T) {
	for odd := range 2 {
		r := newRig(t, 2, readsOnly)
		r.start(odd, func(p *Pod) { p.Spec.Versions.Recording++ })
		if odd != leaderPod {
			r.start(leaderPod)
		}
		_, err := r.launch()()
		wantWords(t, err, "the image has cachedrill v2")
		wantWords(t, err, "started by cachedrill v1")
	}
}

func strangersAndTwins(t *testing.T) {
	r, pods, polled := newFaultRig(t, 3)
	twin, stranger := r.start(2), r.start(2, func(p *Pod) { p.Spec.Secret, p.Spec.Timing.Start = "another run's", 2*time.Second })
	r.awaitEnd(twin, stranger)
	wantWords(t, twin.err, "already joined")
	wantWords(t, stranger.err, errWrongSecret.Error())

	own, err := newTrust(r.spec.Secret)
	r.must(err)
	other, err := newTrust("another run's")
	r.must(err)
	forged, err := other.wrap(pollRequest{Number: 1 << 60, Stop: true}, pollPurpose(0))
	r.must(err)
	old, err := own.wrap(pollRequest{Number: 1}, pollPurpose(0))
	r.must(err)
	// This one has a certificate, and does not mind whom it talks to.
	careless := (&node{trust: other}).dial(r.listen[0])
	other.public = own.public
	defer careless.client.CloseIdleConnections()
	wantWords(t, careless.call(patience, beatPath, heartbeat{Index: 2, Stop: "now"}, new(heartbeatReply)), "403")
	for _, try := range []struct {
		pod  int
		path string
		body []byte
	}{{0, beatPath, []byte("{}")}, {0, timePath, []byte("{}")}, {1, copyPath, []byte("{}")}, {0, pollPath, forged}, {0, pollPath, old}, {1, pollPath, old}} {
		_, err := r.post(t.Context(), try.pod, try.path, try.body)
		wantWords(t, err, "403")
	}

	// The run has gone on until the Job is deleted.
	pods[0].terminate()
	r.await("the undo", func() bool { return !exists(r.mark()) })
	pods[1].terminate()
	wantWords(t, r.saved(polled).End.Stopped, "told pod 0 to end")
	r.wantPutBack()
	r.awaitEnd(pods...)
}
