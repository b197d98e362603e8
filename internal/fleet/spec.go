// Package fleet makes one run out of a fixed set of pods: what they say to each other, and to the launcher.
//
// The launcher, on the user's machine, starts the pods and polls pod 0 for the recording. Pod 0 is the leader, and the
// others are followers, which send it heartbeats. Pod 1 is also the standby, which holds a copy of the undo
// journal and undoes if the leader goes away. No wait here depends on the wall clock.
package fleet

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/inputfile"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/fleet/kube"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

const (
	// Port is where the leader and the standby serve HTTPS, to pods and to the launcher.
	Port = 7411
	// ShopPort is where the leader serves the reference shop, if the profile has one.
	ShopPort = 7412

	leaderPod  = 0
	standbyPod = 1
	protocol   = 1
	maxPods    = 100_000 // in an Indexed Job
)

// Spec is all that a pod is told about the run. It holds secrets, and travels as JSON.
type Spec struct {
	Versions Versions `json:"versions"`
	// Source is the profile's path or built-in name as the user gave it, and Dir its folder on the user's machine.
	Source string `json:"source"`
	Dir    string `json:"dir"`
	profile.Portable
	// Connections goes into the journal, so that a copy of that works on the user's machine.
	Connections string `json:"reach"`
	// Set points the profile at the pod's copies of its files. Naive and Scale are as in profile.Options.
	Set   []string `json:"set,omitempty"`
	Naive bool     `json:"naive,omitempty"`
	Scale float64  `json:"scale,omitempty"`
	// Sizes has those of the files that the pods read from the user's volume.
	Sizes map[string]int64 `json:"sizes,omitempty"`
	// Env has the variables that the profile refers to.
	Env         map[string]string   `json:"env,omitempty"`
	Permissions connect.Permissions `json:"permissions"`
	// Command repeats the run, and goes into the recording.
	Command []string       `json:"command,omitempty"`
	Labels  results.Labels `json:"labels,omitempty"`
	// Workers send load. Pods is one more if a lone worker needs a standby.
	Workers int `json:"workers"`
	Pods    int `json:"pods"`
	// Standby is set if the run may change something that outlasts it.
	Standby bool   `json:"deputy,omitempty"`
	Timing  Timing `json:"timing"`
	// Secret is drawn for each run. Whoever holds it is part of the run.
	Secret string `json:"secret"`

	// loaded is known only to the launcher.
	loaded *profile.Profile
}

// Versions must be the same in the launcher and in every pod, apart from Build.
type Versions struct {
	Protocol  int `json:"protocol"`
	Recording int `json:"recording"`
	Journal   int `json:"journal"`
	// Build names the cachedrill, for messages.
	Build string `json:"build"`
}

func ownVersions(build string) Versions {
	return Versions{Protocol: protocol, Recording: results.Format, Journal: journal.Format, Build: build}
}

func (v Versions) String() string {
	return fmt.Sprintf("cachedrill %s (protocol %d, recording format %d, journal format %d)", v.Build, v.Protocol, v.Recording, v.Journal)
}

// accept refuses the versions of a pod that this launcher cannot work with.
func (v Versions) accept(pod Versions) error {
	if v.Protocol == pod.Protocol && v.Recording == pod.Recording && v.Journal == pod.Journal {
		return nil
	}
	return fmt.Errorf("the image has %s, and the run was started by %s; give --image an image of the same version", pod, v)
}

// Timing holds every wait of a run.
type Timing struct {
	// Start is how long the pods have to start and join.
	Start time.Duration `json:"start"`
	// Beat is the time between two calls to the leader.
	Beat time.Duration `json:"beat"`
	// Silence is how long a pod may go unheard before it counts as lost.
	Silence time.Duration `json:"silence"`
	// Abandon is how long the launcher may go unheard before the run is stopped.
	Abandon time.Duration `json:"abandon"`
	// Barrier is how far ahead a start is announced.
	Barrier time.Duration `json:"barrier"`
}

// Launch is what the command line says about a run on many workers.
type Launch struct {
	// Source and Options are what the profile was loaded with.
	Source      string
	Options     profile.Options
	Permissions connect.Permissions
	Workers     int
	// StartTimeout is two minutes if it is zero.
	StartTimeout time.Duration
	Command      []string
	Labels       results.Labels
	// Build is this cachedrill's version.
	Build string
}

// newSpec describes a run of the loaded profile p, with a new secret.
func newSpec(p *profile.Profile, launch Launch) (*Spec, error) {
	portable, err := p.Portable()
	if err != nil {
		return nil, err
	}
	options := launch.Options
	s := &Spec{
		Versions: ownVersions(launch.Build), Source: launch.Source, Dir: p.Dir(), Portable: portable,
		Naive: options.Naive, Scale: options.Scale,
		Env: p.Environment(), Permissions: launch.Permissions, Command: launch.Command, Labels: launch.Labels,
		Workers: launch.Workers, Pods: launch.Workers, Secret: rand.Text() + rand.Text(), loaded: p,
		Timing: Timing{Start: 2 * time.Minute, Beat: 250 * time.Millisecond, Silence: 8 * time.Second, Abandon: 20 * time.Second, Barrier: 1500 * time.Millisecond},
	}
	if launch.StartTimeout > 0 {
		s.Timing.Start = launch.StartTimeout
	}
	if !p.Ephemeral() && (len(p.Chaos) > 0 || p.Target.Fill || slices.ContainsFunc(p.Workloads, func(w workloads.Workload) bool { return w.Writes() })) {
		s.Standby, s.Pods = true, max(s.Pods, standbyPod+1)
	}
	s.Connections, _, err = p.ConnectionsYAML()
	if err != nil {
		return nil, err
	}
	p.Secrets().Add(s.Secret)
	return s, nil
}

// ReadSpec reads the JSON of a Spec. One of another version is read as far as it goes, so that the pod can refuse it in words.
func ReadSpec(path string) (*Spec, error) {
	text, _, err := inputfile.Settings.Read(path)
	if err != nil {
		return nil, err
	}
	var s Spec
	err = json.Unmarshal(text, &s)
	t := s.Timing
	switch {
	case s.Secret == "" || s.Workers < 1 || s.Pods < s.Workers || s.Pods > maxPods || min(t.Start, t.Beat, t.Silence, t.Abandon, t.Barrier) <= 0:
	case err == nil || s.Versions.Protocol != protocol:
		return &s, nil
	}
	return nil, fmt.Errorf("%s does not describe a run; workers are started by \"cachedrill run --workers\" of the same version", path)
}

// load reads the profile in a pod, where files stands for the profile's folder.
func (s *Spec) load(files string, known *secrets.Registry) (*profile.Profile, error) {
	for name, value := range s.Env {
		if err := os.Setenv(name, value); err != nil {
			return nil, err
		}
	}
	err := kube.CheckVolume(files, s.Sizes)
	if err != nil {
		return nil, err
	}
	return s.Parse(s.pathIn(files), profile.Options{Naive: s.Naive, Set: s.Set, Scale: s.Scale, Secrets: known})
}

func (s *Spec) pathIn(files string) string { return filepath.Join(files, filepath.Base(s.Source)) }

// Pod is one process of a run.
type Pod struct {
	Spec  *Spec
	Index int
	// Files stands for the profile's folder, and Out is a folder that the pod may write to.
	Files, Out string
	// Listen, Leader and Standby are HOST or HOST:PORT.
	Listen, Leader, Standby string
	// Skew puts the pod's clock ahead, and the wall time that its TLS is given. It is for tests.
	Skew time.Duration
	// Build is this cachedrill's version.
	Build   string
	Secrets *secrets.Registry
	// Log takes the lines of the pod's own log.
	Log func(string)
}

// node is what the leader, a follower and the standby have in common.
type node struct {
	Pod
	timing Timing
	trust  *trust
	clock  clock.Clock
	// self tells this process from another with the same index.
	self, name string
	// dir is this process's own folder in Out.
	dir string
}

// Work does the pod's part. Cancelling ctx stops the run; Work returns once everything is put back.
// The error is what could not be told to the launcher or the leader.
func Work(ctx context.Context, pod Pod) error {
	n, err := newNode(pod)
	switch {
	case err != nil:
		return err
	case pod.Index == leaderPod:
		return runLeader(ctx, n)
	case pod.Index == standbyPod && pod.Spec.Standby:
		return runStandby(ctx, n)
	}
	return newFollower(n).follow(ctx)
}

func newNode(pod Pod) (*node, error) {
	switch {
	case pod.Index < 0 || pod.Index >= pod.Spec.Pods:
		return nil, fmt.Errorf("--index %d is not of this run; give one from 0 to %d", pod.Index, pod.Spec.Pods-1)
	case pod.Index != leaderPod && pod.Leader == "":
		return nil, errors.New("--leader is missing; give the host name of pod 0")
	case pod.Index == leaderPod && pod.Spec.Standby && pod.Standby == "":
		return nil, errors.New("--deputy is missing; give the host name of pod 1")
	}
	pod.Secrets.Add(pod.Spec.Secret)
	n := &node{Pod: pod, timing: pod.Spec.Timing, clock: clock.From(clock.NewReal(), -pod.Skew), self: rand.Text()}
	n.name, _ = os.Hostname() // the index names it too
	var err error
	n.trust, err = newTrust(pod.Spec.Secret)
	if err != nil {
		return nil, err
	}
	n.trust.wallTime = func() time.Time { return time.Now().Add(pod.Skew) }
	if pod.Index == leaderPod || pod.Index == standbyPod && pod.Spec.Standby {
		err = os.MkdirAll(pod.Out, 0o755)
		if err == nil {
			n.dir, err = os.MkdirTemp(pod.Out, fmt.Sprintf("pod-%d-", pod.Index))
		}
	}
	return n, err
}

func (n *node) loadProfile() (*profile.Profile, error) {
	if err := n.Spec.Versions.accept(ownVersions(n.Build)); err != nil {
		return nil, err
	}
	return n.Spec.load(n.Files, n.Secrets)
}

func (n *node) access() connect.Access {
	return connect.Access{Permissions: n.Spec.Permissions, Share: workloads.Share{Index: n.Index, Of: n.Spec.Workers}}
}

// forUser words an error with the profile's path as the user knows it, and without secrets.
func (n *node) forUser(err error) string {
	return n.Secrets.Redact(strings.ReplaceAll(err.Error(), n.Spec.pathIn(n.Files), n.Spec.Source))
}

// until polls, since what it waits for includes the passing of time.
func (n *node) until(done func() bool) {
	for !done() {
		n.clock.Sleep(n.timing.Beat / 10)
	}
}

func toldToEnd(pod int) string { return fmt.Sprintf("Kubernetes told pod %d to end", pod) }
