package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/fleet/kube"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/run/runner"
)

const (
	// minGrace is the time to restore written keys. Each fault adds its own.
	minGrace = 5 * time.Minute
	// deadlineSlack covers preflight and closing reads. The deadline is only for pods that hang.
	deadlineSlack = 30 * time.Minute
)

// Deployment is a run that is ready to be started on a cluster.
type Deployment struct {
	kube.Run
	spec *Spec
}

// Plan makes every check that needs no cluster.
func Plan(p *profile.Profile, launch Launch, settings kube.Settings) (*Deployment, error) {
	if err := launch.Permissions.Check(p); err != nil {
		return nil, err
	}
	files, err := kube.Pack(p, p.Dir(), settings.Claim != "")
	if err != nil {
		return nil, p.Locate(err)
	}
	spec, err := newSpec(p, launch)
	if err != nil {
		return nil, err
	}
	spec.Set, spec.Sizes = files.Set, files.Sizes
	run := kube.Run{Name: kube.NewName(p.Name), Settings: settings, Pods: spec.Pods, Port: Port, Files: files, Grace: timeToUndo(p)}
	run.Deadline = spec.Timing.Start + p.Duration + run.Grace + deadlineSlack
	if warmUp := p.WarmUpProfile(); warmUp != nil {
		run.Deadline += warmUp.Duration
	}
	run.Spec, err = json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	return &Deployment{run, spec}, run.Fits()
}

// timeToUndo allows for every fault being in force at once, and undone in turn.
func timeToUndo(p *profile.Profile) time.Duration {
	total := minGrace
	for _, step := range p.Chaos {
		total += cmp.Or(step.Timeout, time.Minute) + step.Recover
	}
	return total
}

// Warnings says what a profile may take for granted on this machine, and not find in a pod.
func (d *Deployment) Warnings() (warnings []string) {
	p := d.spec.loaded
	hosts, _ := p.Hosts() // checked with the permissions
	var local []string
	for _, host := range hosts {
		if !p.Ephemeral() && connect.IsLoopback(host.Name) && !slices.Contains(local, host.Key) {
			local = append(local, host.Key)
		}
	}
	if len(local) > 0 {
		warnings = append(warnings, strings.Join(local, ", ")+": in a pod, loopback is that pod and not this machine; use an address that the cluster reaches")
	}
	if commands := slices.Sorted(maps.Keys(p.Commands())); len(commands) > 0 {
		warnings = append(warnings, strings.Join(commands, ", ")+": commands run in the pods, without this machine's files or logins; the image must have their programs")
	}
	if len(d.Files.OnVolume) > 0 {
		warnings = append(warnings, fmt.Sprintf("the pods read %s from the volume %s; keep it the same as here, since only the sizes are compared", strings.Join(d.Files.OnVolume, ", "), d.Claim))
	} else if d.Claim != "" {
		warnings = append(warnings, "every file fits in a Secret, so none is read from --volume")
	}
	return warnings
}

// Record starts the pods, downloads their run into the folder, and deletes them. It is for runner.Job.Remote.
func (d *Deployment) Record(ctx context.Context, folder *saved.Folder, watch runner.Watch) (runner.Outcome, error) {
	job, err := d.start(ctx, folder)
	if err != nil && ctx.Err() != nil {
		err = preflight.ErrStopped
	}
	if err != nil {
		return runner.Outcome{}, err
	}
	watch.Say(fmt.Sprintf("Started %s.", job))
	stopWatching := job.Watch(watch.Say)
	outcome, err := supervise(ctx, job, d.spec, folder, watch)
	stopWatching(err == nil && ctx.Err() == nil)
	if err := job.Delete(); err != nil {
		watch.Say("warning: " + err.Error())
	}
	return outcome, err
}

func (d *Deployment) start(ctx context.Context, folder *saved.Folder) (*kube.Job, error) {
	if err := runner.SaveProfile(d.spec.loaded, folder); err != nil {
		return nil, err
	}
	cluster, err := kube.Open(ctx, d.Settings)
	if err != nil {
		return nil, err
	}
	return cluster.Start(ctx, d.Run)
}

// podProxy is how the launcher reaches pod 0 or pod 1.
type podProxy interface {
	// Call POSTs body to path, which begins with a slash, over HTTPS at the pod's Port, and returns the reply's body. Through the API
	// server that is .../pods/https:NAME:7411/proxy/PATH. Both bodies are binary, and sealed with the run's secret, so the
	// certificate need not be checked. The launcher retries. The last error is shown to the user, so it should say why a pod is not running.
	// It wraps kube.ErrEnded if the pod has ended for good, which saves waiting for it.
	Call(ctx context.Context, pod int, path string, body []byte) ([]byte, error)
	// Troubles is what the cluster last said about pods that do not run, a line for each reason.
	Troubles() []string
}

// supervise follows the run of a Spec from newSpec to its end, and keeps it alive meanwhile. It writes the recording
// and a copy of the journal into the folder; the caller saves the profile and closes the recording.
// Cancelling ctx stops the run, and supervise still waits until everything is put back.
//
// An error means that no load was sent and that there is no recording: preflight refused, or it is preflight.ErrStopped.
// Pods that never start are no error: the recording then says so, and is inconclusive.
func supervise(ctx context.Context, proxy podProxy, spec *Spec, into *saved.Folder, watch runner.Watch) (runner.Outcome, error) {
	trust, err := newTrust(spec.Secret)
	if err != nil {
		return runner.Outcome{}, err
	}
	l := &launcher{proxy: proxy, spec: spec, timing: spec.Timing, trust: trust, clock: clock.NewReal(), watch: watch, files: &download{folder: into}}
	l.leader.pod, l.standby.pod = leaderPod, standbyPod
	switch err := l.awaitLeader(ctx); {
	case ctx.Err() != nil:
		return runner.Outcome{}, preflight.ErrStopped
	case err != nil:
		why := fmt.Sprintf("it had not started after %s: %v", units.Duration(l.clock.Now().Round(time.Second)), err)
		return runner.Outcome{SaveErr: l.files.endUnstarted(spec, why)}, nil
	}
	return l.pollUntilEnd(ctx)
}

// beatsPerPoll keeps polls rare, since each starts a kubectl on the user's machine.
const beatsPerPoll = 4

// launcher is the process on the user's machine. It polls the leader, and the standby if the leader is lost.
type launcher struct {
	proxy           podProxy
	spec            *Spec
	timing          Timing
	trust           *trust
	clock           clock.Clock
	watch           runner.Watch
	files           *download
	leader, standby polledPod
}

// polledPod is what the launcher knows of a pod.
type polledPod struct {
	pod   int
	self  string
	polls uint64
	said  int
	heard time.Duration
}

// poll is not cut short by Ctrl-C, since the launcher must still learn what was put back.
func (l *launcher) poll(ctx context.Context, c *polledPod, v pollRequest) (pollResponse, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), l.timing.Silence)
	defer cancel()
	c.polls++
	v.Number, v.Self, v.Said = c.polls, c.self, c.said
	sealed, err := l.trust.wrap(v, pollPurpose(c.pod))
	if err != nil {
		return pollResponse{}, err
	}
	var response pollResponse
	reply, err := l.proxy.Call(ctx, c.pod, pollPath, sealed)
	if err == nil {
		err = l.trust.unwrap(reply, sealed, &response)
	}
	if err != nil {
		return pollResponse{}, err
	}
	c.self = cmp.Or(c.self, response.Self)
	if c.self != response.Self {
		return pollResponse{}, fmt.Errorf("the pod %w, and another has taken its place", kube.ErrEnded)
	}
	c.heard, c.said = l.clock.Now(), c.said+len(response.Said)
	for _, line := range response.Said {
		l.watch.Say(line)
	}
	return response, nil
}

// pause ends early at the first Ctrl-C, so that the leader hears of it at once.
func (l *launcher) pause(ctx context.Context, leaderKnows bool) {
	if leaderKnows {
		ctx = context.WithoutCancel(ctx)
	}
	select {
	case <-ctx.Done():
	case <-time.After(beatsPerPoll * l.timing.Beat):
	}
}

// awaitLeader only learns who leads. No load is sent before a second poll, so cancelling here leaves nothing to undo.
func (l *launcher) awaitLeader(ctx context.Context) error {
	for {
		_, err := l.poll(ctx, &l.leader, pollRequest{})
		if err == nil || errors.Is(err, kube.ErrEnded) || ctx.Err() != nil || l.clock.Now() > l.timing.Start {
			return err
		}
		l.pause(ctx, false)
	}
}

func (l *launcher) pollUntilEnd(ctx context.Context) (runner.Outcome, error) {
	for {
		interrupted := ctx.Err() != nil
		troubles := []byte(strings.Join(l.proxy.Troubles(), "\n"))
		response, err := l.poll(ctx, &l.leader, pollRequest{
			Recording: l.files.recorded, Journal: l.files.journalled, Stop: interrupted || l.files.err != nil,
			Troubles: troubles[:min(len(troubles), maxPollSize/2)],
		})
		if err != nil {
			if outcome, over := l.withoutLeader(ctx, err); over {
				return outcome, nil
			}
			l.pause(ctx, true)
			continue
		}
		l.files.add(response.Recording, response.Journal)
		if response.Progress != nil {
			l.watch.Progress(*response.Progress)
		}
		if response.Final != nil && !response.More {
			l.leave(ctx, &l.leader)
			return l.conclude(*response.Final, interrupted)
		}
		if !response.More {
			l.pause(ctx, interrupted)
		}
	}
}

func (l *launcher) leave(ctx context.Context, c *polledPod) {
	_, _ = l.poll(ctx, c, pollRequest{Leaving: true}) // otherwise the pod ends a little later
}

func (l *launcher) conclude(end finalStatus, interrupted bool) (runner.Outcome, error) {
	switch {
	case end.Refusal != "" && interrupted:
		return runner.Outcome{}, preflight.ErrStopped
	case end.Refusal != "":
		return runner.Outcome{}, errors.New(end.Refusal)
	case end.Unsaved != "":
		return runner.Outcome{Left: end.Left, SaveErr: errors.New("on pod 0: " + end.Unsaved)}, nil
	}
	return runner.Outcome{Left: end.Left, SaveErr: l.files.err}, nil
}

// withoutLeader decides what a failed poll means. The leader itself holds out for
// Abandon, so a shorter break in the connection costs nothing.
func (l *launcher) withoutLeader(ctx context.Context, failure error) (outcome runner.Outcome, over bool) {
	lostForGood := func(c *polledPod, err error) bool {
		return errors.Is(err, kube.ErrEnded) || l.clock.Now()-max(c.heard, l.leader.heard) > l.timing.Abandon+l.timing.Silence
	}
	if !l.spec.Standby && !lostForGood(&l.leader, failure) {
		return runner.Outcome{}, false
	}
	if l.spec.Standby {
		response, err := l.poll(ctx, &l.standby, pollRequest{Journal: int64(len(l.files.standbyJournal))})
		l.files.standbyJournal = append(l.files.standbyJournal, response.Journal...)
		switch {
		case response.Final != nil && !response.More:
			l.leave(ctx, &l.standby)
			l.files.adoptStandbyJournal()
			outcome.Left = response.Final.Left
			if response.Final.Refusal != "" {
				outcome.Unknown = errors.New("the standby could not undo: " + response.Final.Refusal)
			}
		case err != nil && lostForGood(&l.leader, failure) && lostForGood(&l.standby, err):
			outcome.Left = pendingIn(l.files.folder.Path, "neither the leader nor its standby can be reached")
			outcome.Unknown = fmt.Errorf("neither the leader nor its standby can be reached, so it is not known what was put back: %w; "+
				"the saved journal may lack the run's last seconds, so check the faults and writes that were due then", err)
		default:
			return runner.Outcome{}, false
		}
	}
	outcome.SaveErr = l.files.endWithoutLeader(l.spec, "it was lost: "+failure.Error())
	return outcome, true
}
