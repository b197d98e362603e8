package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/fleet/kube"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/engine"
	"github.com/cachedrill/cachedrill/internal/run/runner"
)

const (
	// leastGrace is the time to restore written keys. Each fault adds its own.
	leastGrace = 5 * time.Minute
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
	launch.Options.Set = slices.Concat(launch.Options.Set, files.Set)
	spec, err := NewSpec(p, launch)
	if err != nil {
		return nil, err
	}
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
	total := leastGrace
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
		if p.Shop == nil && connect.IsLoopback(host.Name) && !slices.Contains(local, host.Key) {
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
		warnings = append(warnings, fmt.Sprintf("the pods read %s from the volume %s; keep it the same as here", strings.Join(d.Files.OnVolume, ", "), d.Claim))
	} else if d.Claim != "" {
		warnings = append(warnings, "every file fits in the ConfigMap, so none is read from --volume")
	}
	return warnings
}

// Record starts the pods, downloads their run into the folder, and deletes them. It is for runner.Job.Remote.
func (d *Deployment) Record(ctx context.Context, folder *saved.Folder, watch runner.Watch) (runner.Outcome, error) {
	job, err := d.start(ctx, folder)
	if err != nil && ctx.Err() != nil {
		err = engine.ErrStopped
	}
	if err != nil {
		return runner.Outcome{}, err
	}
	watch.Say(fmt.Sprintf("Started %s.", job))
	stopWatching := job.Watch(watch.Say)
	outcome, err := Attend(ctx, job, d.spec, folder, watch)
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
