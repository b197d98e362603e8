package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/workloads"
)

// Pod is one process of a run.
type Pod struct {
	Spec  *Spec
	Index int
	// Files stands for the profile's folder, and Out is a folder that the pod may write to.
	Files, Out string
	// Listen, Leader and Deputy are HOST or HOST:PORT.
	Listen, Leader, Deputy string
	// Skew puts the pod's clock ahead, and the wall time that its TLS is given.
	Skew time.Duration
	// Build is this cachedrill's version.
	Build   string
	Secrets *secrets.Registry
	// Log takes the lines of the pod's own log.
	Log func(string)
}

// node is what the leader, a follower and the deputy have in common.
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
		return lead(ctx, n)
	case pod.Index == deputyPod && pod.Spec.Deputy:
		return standBy(ctx, n)
	}
	return newFollower(n).follow(ctx)
}

func newNode(pod Pod) (*node, error) {
	switch {
	case pod.Index < 0 || pod.Index >= pod.Spec.Pods:
		return nil, fmt.Errorf("--index %d is not of this run; give one from 0 to %d", pod.Index, pod.Spec.Pods-1)
	case pod.Index != leaderPod && pod.Leader == "":
		return nil, errors.New("--leader is missing; give the host name of pod 0")
	case pod.Index == leaderPod && pod.Spec.Deputy && pod.Deputy == "":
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
	if pod.Index == leaderPod || pod.Index == deputyPod && pod.Spec.Deputy {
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
