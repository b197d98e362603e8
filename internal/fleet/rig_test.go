package fleet

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/results"
)

const (
	readsOnly = `target:
  url: URL
  reads:
    item: {path: "/items/${id}", value: {json: price}}
  writes:
    price: {method: PUT, path: "/items/${id}", body: '${value}', seen_by: [item], restore_from: item}
keys: {count: 20, format: "k${n}"}
duration: 1s
incident: {lines: [{metric: load, first: 250ms, step: 250ms, values: 60/s 60/s 60/s}]}
assertions:
  - {metric: error_ratio, max: 50%}
workloads:
  - {name: browse, type: zipf, rate: 60/s, arrivals: even}
`
	// changing lasts until it is stopped. Each pod's undo leaves a note in its own folder.
	changing = `  - {name: edit, type: write, top: 2, for: 200ms}
chaos:
  - {name: jam, type: exec, run: [touch, MARK], undo: [sh, -c, "rm -f MARK; touch undid"], check: [test, -e, MARK], at: 300ms, for: 50s}
`
	patience = 40 * time.Second
)

// rig is a run on loopback: its pods are goroutines, and every way between them can be cut.
type rig struct {
	*testing.T
	spec    *Spec
	profile *profile.Profile
	folder  *saved.Folder
	root    string
	listen  [2]string
	relays  [2]*relay
	// unreachable is between the launcher and a pod, and lossy drops every other reply there.
	unreachable [2]atomic.Bool
	lossy       atomic.Bool
	calls       atomic.Int64
	apiServer   *http.Client
	reads       atomic.Int64
	prices      sync.Map
	interrupt   context.CancelFunc
}

func newRig(t *testing.T, workers int, text string, set ...string) *rig {
	r := &rig{T: t, root: t.TempDir()}
	target := httptest.NewServer(http.HandlerFunc(r.serveItem))
	t.Cleanup(target.Close)
	source := filepath.Join(r.root, "drill.yaml")
	r.must(os.WriteFile(source, []byte(strings.NewReplacer("URL", target.URL, "MARK", r.mark()).Replace(text)), 0o600))
	var err error
	options := profile.Options{Set: set}
	r.profile, err = profile.Load(source, options)
	r.must(err)
	r.spec, err = newSpec(r.profile, Launch{Source: source, Options: options, Workers: workers, Permissions: connect.Permissions{Exec: true}, Build: "v1",
		Labels: results.Labels{"commit": "4f2a91c", "password": "hunter2hunter2"}})
	r.must(err)
	r.spec.Timing = Timing{Start: patience, Beat: 50 * time.Millisecond, Silence: 2 * time.Second, Abandon: 3 * time.Second, Barrier: 600 * time.Millisecond}
	r.folder, err = saved.Create(filepath.Join(r.root, "run"), "", time.Now())
	r.must(err)
	t.Cleanup(func() { _ = r.folder.Recording.Close() })
	for i := range r.listen {
		r.listen[i] = freeAddress(r)
		r.relays[i] = newRelay(r, r.listen[i])
	}
	r.apiServer = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}} //nolint:gosec // as the pod proxy does
	t.Cleanup(r.apiServer.CloseIdleConnections)
	return r
}

// newFaultRig returns once keys are changed and a fault is in force.
func newFaultRig(t *testing.T, workers int) (r *rig, pods []*process, polled func() (runner.Outcome, error)) {
	r = newRig(t, workers, readsOnly+changing, "duration=60s")
	pods, polled = r.startAll(), r.launch()
	r.await("the fault and the writes", func() bool { return exists(r.mark()) && r.changedKeys() == 2 })
	return r, pods, polled
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) mark() string { return filepath.Join(r.root, "in-force") }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (r *rig) serveItem(w http.ResponseWriter, request *http.Request) {
	if request.Method == http.MethodPut {
		body, _ := io.ReadAll(request.Body)
		r.prices.Store(request.URL.Path, string(body))
		return
	}
	price, _ := r.prices.LoadOrStore(request.URL.Path, "7")
	r.reads.Add(1)
	fmt.Fprintf(w, `{"price": %s}`, price)
}

func (r *rig) changedKeys() (n int) {
	for _, price := range r.prices.Range {
		if price != "7" {
			n++
		}
	}
	return n
}

func (r *rig) await(what string, done func() bool) {
	r.Helper()
	for began := time.Now(); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > patience {
			r.Fatal("gave up waiting for " + what)
		}
	}
}

type process struct {
	files     string
	terminate context.CancelFunc
	ended     atomic.Bool
	err       error
}

// start gives the pod the Spec as it would travel.
func (r *rig) start(index int, changes ...func(*Pod)) *process {
	p := &process{files: r.TempDir()}
	text, err := json.Marshal(r.spec)
	r.must(errors.Join(err, os.WriteFile(filepath.Join(p.files, "spec.json"), text, 0o600)))
	spec, err := ReadSpec(filepath.Join(p.files, "spec.json"))
	r.must(err)
	pod := Pod{
		Spec: spec, Index: index, Files: p.files, Out: p.files, Listen: r.listen[min(index, 1)], Leader: r.relays[0].address, Standby: r.relays[1].address,
		Build: "v2", Secrets: &secrets.Registry{}, Log: func(string) {},
	}
	for _, change := range changes {
		change(&pod)
	}
	var ctx context.Context
	ctx, p.terminate = context.WithCancel(context.Background())
	go func() {
		p.err = Work(ctx, pod)
		p.ended.Store(true)
	}()
	r.Cleanup(func() {
		p.terminate()
		r.await("a pod to end", p.ended.Load)
	})
	return p
}

func (r *rig) startAll() (pods []*process) {
	for index := range r.spec.Pods {
		pods = append(pods, r.start(index))
	}
	return pods
}

func (r *rig) awaitEnd(pods ...*process) {
	r.Helper()
	for _, pod := range pods {
		r.await("a pod to end by itself", pod.ended.Load)
	}
}

func (r *rig) launch() (wait func() (runner.Outcome, error)) {
	var ctx context.Context
	ctx, r.interrupt = context.WithCancel(r.Context())
	var outcome runner.Outcome
	var err error
	var ended atomic.Bool
	go func() {
		outcome, err = supervise(ctx, r, r.spec, r.folder, runner.Watch{Say: func(string) {}, Progress: func(live.Progress) {}})
		ended.Store(true)
	}()
	return func() (runner.Outcome, error) {
		r.Helper()
		r.await("the launcher to end", ended.Load)
		return outcome, err
	}
}

func (r *rig) Call(ctx context.Context, pod int, path string, body []byte) ([]byte, error) {
	if r.unreachable[pod].Load() {
		return nil, errors.New("the image cannot be pulled")
	}
	reply, err := r.post(ctx, pod, path, body)
	if r.lossy.Load() && r.calls.Add(1)%2 == 0 {
		return nil, errors.New("the reply was lost")
	}
	return reply, err
}

// Troubles is more than fits in a poll.
func (r *rig) Troubles() []string {
	return []string{"Pod 1 cannot start: ErrImagePull", strings.Repeat("<", maxPollSize)}
}

func (r *rig) post(ctx context.Context, pod int, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+r.listen[pod]+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := r.apiServer.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	return io.ReadAll(response.Body)
}

// saved checks that the launcher ended with nothing left, and reads its recording.
func (r *rig) saved(polled func() (runner.Outcome, error)) *results.Recording {
	r.Helper()
	outcome, err := polled()
	r.must(errors.Join(err, outcome.SaveErr, outcome.Unknown))
	if outcome.Left.Any() {
		r.Errorf("left behind: %v", outcome.Left)
	}
	recording, err := saved.ReadRecording(r.folder.Path)
	r.must(err)
	if labels := recording.Plan.Labels.String(); labels != "commit=4f2a91c, password=[secret]" {
		r.Errorf("the labels are %q", labels)
	}
	if in := recording.Plan.Incident; r.profile.Incident != nil && !reflect.DeepEqual(in, r.profile.Plan().Incident) {
		r.Errorf("the incident is %+v", in)
	}
	return recording
}

func (r *rig) wantPutBack() {
	r.Helper()
	if exists(r.mark()) || r.changedKeys() > 0 {
		r.Errorf("fault in force: %t; keys still changed: %d", exists(r.mark()), r.changedKeys())
	}
	if left := pendingIn(r.folder.Path, ""); left.Any() || !exists(filepath.Join(r.folder.Path, "undo.jsonl")) {
		r.Errorf("the launcher's journal is missing or has work left: %v", left)
	}
}

func (r *rig) wantInconclusive(recording *results.Recording) {
	r.Helper()
	if verdict := assertions.Judge(recording, r.profile.Assertions).Verdict; verdict == assertions.Pass || verdict == assertions.Fail {
		r.Errorf("the verdict is %v", verdict)
	}
}

func wantWords(t *testing.T, got any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Errorf("got %q, want %q in it", got, want)
	}
}

var nextPort atomic.Int32

// freeAddress stays below the ports that the system hands out, one of which could be taken again before the pod listens.
func freeAddress(r *rig) string {
	for range 100 {
		address := fmt.Sprint("127.0.0.1:", 12000+os.Getpid()%50*100+int(nextPort.Add(1)))
		if listener, err := new(net.ListenConfig).Listen(r.Context(), "tcp", address); err == nil {
			r.must(listener.Close())
			return address
		}
	}
	r.Fatal("no port is free")
	return ""
}

// relay is the network on the way to a pod.
type relay struct {
	address string
	cut     func()
}

func newRelay(r *rig, to string) *relay {
	listener, err := new(net.ListenConfig).Listen(r.Context(), "tcp", "127.0.0.1:0")
	r.must(err)
	ctx, cut := context.WithCancel(context.Background())
	r.Cleanup(func() {
		cut()
		_ = listener.Close()
	})
	go func() {
		for in, err := listener.Accept(); err == nil; in, err = listener.Accept() {
			out, err := new(net.Dialer).DialContext(ctx, "tcp", to)
			if err != nil {
				_ = in.Close()
				continue
			}
			end := func() { _, _ = in.Close(), out.Close() }
			context.AfterFunc(ctx, end)
			go func() { _, _ = io.Copy(in, out); end() }()
			go func() { _, _ = io.Copy(out, in); end() }()
		}
	}()
	return &relay{address: listener.Addr().String(), cut: cut}
}
