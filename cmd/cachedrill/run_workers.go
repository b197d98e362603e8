package main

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

	"github.com/cachedrill/cachedrill/internal/fleet"
	"github.com/cachedrill/cachedrill/internal/fleet/kube"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/engine"
)

const (
	// leastGrace is the time to restore written keys. Each fault adds its own.
	leastGrace = 5 * time.Minute
	// deadlineSlack covers preflight and closing reads. The deadline is only for pods that hang.
	deadlineSlack = 30 * time.Minute
)

// runOnCluster is run with --workers: this process only launches, attends and judges.
func (c *console) runOnCluster(p *profile.Profile, launch fleet.Launch, flags *clusterFlags, out string) error {
	launch.Workers, launch.StartTimeout = flags.workers, flags.startTimeout
	launch.Command, launch.Build = c.repeatCommand(), buildVersion()
	run, spec, err := describeRun(p, launch, flags.settings)
	if err != nil {
		return err
	}
	for _, warning := range clusterWarnings(p, run) {
		fmt.Fprintln(c.err, "warning: "+warning)
	}
	if flags.dryRun {
		manifests, err := run.Manifests()
		if err == nil {
			_, err = c.out.Write(manifests)
		}
		return err
	}
	r := c.newRunner(connect.Access{})
	done, err := r.performOnCluster(p, run, spec, out)
	r.live.Close()
	if code := r.interrupt.exitCode(); err != nil && code != 0 {
		return errors.Join(engine.ErrStopped, code)
	}
	if err != nil {
		return err
	}
	return c.finish(p, done, r.interrupt)
}

// describeRun makes every check that needs no cluster.
func describeRun(p *profile.Profile, launch fleet.Launch, settings kube.Settings) (kube.Run, *fleet.Spec, error) {
	if err := launch.Permissions.Check(p); err != nil {
		return kube.Run{}, nil, err
	}
	files, err := kube.Pack(p, p.Dir(), settings.Claim != "")
	if err != nil {
		return kube.Run{}, nil, p.Locate(err)
	}
	launch.Options.Set = slices.Concat(launch.Options.Set, files.Set)
	spec, err := fleet.NewSpec(p, launch)
	if err != nil {
		return kube.Run{}, nil, err
	}
	run := kube.Run{Name: kube.NewName(p.Name), Settings: settings, Pods: spec.Pods, Port: fleet.Port, Files: files, Grace: timeToUndo(p)}
	run.Deadline = spec.Timing.Start + p.Duration + run.Grace + deadlineSlack
	if warmUp := p.WarmUpProfile(); warmUp != nil {
		run.Deadline += warmUp.Duration
	}
	run.Spec, err = json.Marshal(spec)
	if err != nil {
		return kube.Run{}, nil, err
	}
	return run, spec, run.Fits()
}

// timeToUndo allows for every fault being in force at once, and undone in turn.
func timeToUndo(p *profile.Profile) time.Duration {
	total := leastGrace
	for _, step := range p.Chaos {
		total += cmp.Or(step.Timeout, time.Minute) + step.Recover
	}
	return total
}

// clusterWarnings says what a profile may take for granted on this machine, and not find in a pod.
func clusterWarnings(p *profile.Profile, run kube.Run) (warnings []string) {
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
	if len(run.Files.OnVolume) > 0 {
		warnings = append(warnings, fmt.Sprintf("the pods read %s from the volume %s; keep it the same as here", strings.Join(run.Files.OnVolume, ", "), run.Claim))
	} else if run.Claim != "" {
		warnings = append(warnings, "every file fits in the ConfigMap, so none is read from --volume")
	}
	return warnings
}

// performOnCluster is perform for many workers. An error means that no load was sent.
func (r *realRuns) performOnCluster(p *profile.Profile, run kube.Run, spec *fleet.Spec, out string) (performed, error) {
	folder, err := saved.Create(out, p.Name, time.Now())
	if err != nil {
		return performed{}, err
	}
	job, err := r.startJob(p, run, folder)
	if err != nil {
		folder.Discard()
		return performed{}, err
	}
	r.live.Say(fmt.Sprintf("Started %s.", job))
	stopWatching := job.Watch(r.live.Say)
	outcome, err := fleet.Attend(r.interrupt.context, podProxy{job}, spec, folder, r.live)
	stopWatching(err == nil && r.interrupt.exitCode() == 0)
	if err := job.Delete(); err != nil {
		r.live.Say("warning: " + err.Error())
	}
	if err != nil {
		folder.Discard()
		return performed{}, err
	}
	return performed{dir: folder.Path, left: outcome.Left, unknown: outcome.Unknown, saveErr: errors.Join(outcome.SaveErr, folder.Recording.Close())}, nil
}

func (r *realRuns) startJob(p *profile.Profile, run kube.Run, folder *saved.Folder) (*kube.Job, error) {
	if err := refuseAbandoned(folder.Path); err != nil {
		return nil, err
	}
	if err := saveProfile(p, folder); err != nil {
		return nil, err
	}
	cluster, err := kube.Open(r.interrupt.context, run.Settings)
	if err != nil {
		return nil, err
	}
	return cluster.Start(r.interrupt.context, run)
}

// podProxy is the launcher's way to the pods of a Job.
type podProxy struct{ *kube.Job }

func (w podProxy) Call(ctx context.Context, pod int, path string, body []byte) ([]byte, error) {
	reply, err := w.Job.Call(ctx, pod, path, body)
	if errors.Is(err, kube.ErrEnded) {
		err = podGone{err}
	}
	return reply, err
}

// podGone is fleet.ErrGone in the cluster's words.
type podGone struct{ error }

func (podGone) Is(target error) bool { return target == fleet.ErrGone }
