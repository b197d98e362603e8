package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/fleet"
	"github.com/cachedrill/cachedrill/internal/fleet/kube"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/internal/shop/stack"
)

const (
	maxWorkers      = 1000
	maxStartTimeout = time.Hour
)

// clusterFlags are the flags of run that send it to Kubernetes.
type clusterFlags struct {
	command *cobra.Command
	// own are those that mean nothing without --workers.
	own          *pflag.FlagSet
	workers      int
	settings     kube.Settings
	startTimeout time.Duration
	dryRun       bool
}

func addClusterFlags(command *cobra.Command) *clusterFlags {
	f := &clusterFlags{command: command, own: pflag.NewFlagSet("", pflag.ContinueOnError)}
	command.Flags().IntVar(&f.workers, "workers", 0, "send the load from `N` pods on Kubernetes, through kubectl")
	s := &f.settings
	f.own.StringVar(&s.Image, "image", "", "the container `IMAGE` that has this version of cachedrill")
	f.own.StringArrayVar(&s.PullSecrets, "image-pull-secret", nil, "pull the image with the Secret of this `NAME`")
	f.own.StringVar(&s.Context, "context", "", "the `NAME` of kubectl's context (default: the current one)")
	f.own.StringVar(&s.Namespace, "namespace", "", "the `NAME` of the namespace (default: the context's)")
	f.own.StringVar(&s.CPU, "cpu", "1", "the `CORES` that each pod requests")
	f.own.StringVar(&s.Memory, "memory", "1Gi", "the `AMOUNT` of memory that each pod requests, and may use")
	f.own.StringToStringVar(&s.NodeSelector, "node-selector", nil, "run only on nodes with this `LABEL=VALUE`")
	f.own.StringArrayVar(&s.Tolerations, "toleration", nil, "let the pods run on nodes with this `TAINT`, as in dedicated=load:NoSchedule")
	f.own.StringVar(&s.Claim, "volume", "", "the PersistentVolumeClaim, by `NAME`, with key files and logs over 1 MiB")
	f.own.DurationVar(&f.startTimeout, "start-timeout", 2*time.Minute, "how much `TIME` the pods have to start and join")
	f.own.BoolVar(&f.dryRun, "dry-run", false, "print the manifests with secrets masked, and create nothing")
	f.own.VisitAll(func(flag *pflag.Flag) { flag.Usage = "with --workers, " + flag.Usage })
	command.Flags().AddFlagSet(f.own)
	return f
}

func (f *clusterFlags) wanted() bool { return f.command.Flags().Changed("workers") }

// check matters most for --dry-run, which must never be taken for a local run.
func (f *clusterFlags) check(kind stack.Kind) error {
	var problems []error
	refuse := func(format string, args ...any) { problems = append(problems, fmt.Errorf(format, args...)) }
	if !f.wanted() {
		f.own.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed {
				refuse("--%s is for a run on Kubernetes; add --workers N, or leave it out", flag.Name)
			}
		})
		return errors.Join(problems...)
	}
	if f.workers < 1 || f.workers > maxWorkers {
		refuse("--workers %d is out of range; give a number from 1 to %d", f.workers, maxWorkers)
	}
	if f.startTimeout < time.Second || f.startTimeout > maxStartTimeout {
		refuse("--start-timeout %s is out of range; give a time from 1s to 1h", units.Duration(f.startTimeout))
	}
	if kind == stack.Local {
		refuse("--stack local needs Valkey and PostgreSQL on one machine; leave out that or --workers")
	}
	if f.command.Flags().Changed("metrics") {
		refuse("--metrics is not served with --workers; leave it out, and export the saved run with \"cachedrill report\"")
	}
	return errors.Join(append(problems, f.settings.Validate())...)
}

// runOnCluster is run with --workers: this process only launches the pods, follows them and judges.
func (c *console) runOnCluster(job runner.Job, launch fleet.Launch, flags *clusterFlags) error {
	launch.Workers, launch.StartTimeout = flags.workers, flags.startTimeout
	launch.Command, launch.Labels, launch.Build = job.Command, job.Labels, buildVersion()
	deployment, err := fleet.Plan(job.Profile, launch, flags.settings)
	if err != nil {
		return err
	}
	for _, warning := range deployment.Warnings() {
		fmt.Fprintln(c.err, "warning: "+warning)
	}
	if flags.dryRun {
		manifests, err := deployment.Manifests()
		if err == nil {
			_, err = c.out.Write(manifests)
		}
		return err
	}
	job.Remote = deployment.Record
	return c.run(c.newSession(connect.Access{}), job)
}

func newWorkerCommand(c *console) *cobra.Command {
	command := &cobra.Command{
		Use:    "worker",
		Short:  "Started in each pod by run --workers",
		Hidden: true,
		Args:   cobra.NoArgs,
	}
	pod := fleet.Pod{Build: buildVersion(), Secrets: c.secrets, Log: func(line string) { fmt.Fprintln(c.err, line) }}
	flags := command.Flags()
	spec := flags.String("spec", "", "the `FILE` that describes the run")
	flags.StringVar(&pod.Files, "files", ".", "the `DIR` that stands for the profile's folder")
	flags.IntVar(&pod.Index, "index", 0, "this pod's completion index `I`")
	flags.StringVar(&pod.Listen, "listen", "127.0.0.1", "this pod's own address, as `IP[:PORT]`")
	flags.StringVar(&pod.Leader, "leader", "", "pod 0, as `HOST[:PORT]`")
	flags.StringVar(&pod.Standby, "deputy", "", "pod 1, as `HOST[:PORT]`")
	flags.StringVar(&pod.Out, "out", ".", "a writable `DIR` for the recording and the journal")
	flags.DurationVar(&pod.Skew, "skew", 0, "move this pod's clocks by `TIME`, to test that the run does not depend on them")
	_ = flags.MarkHidden("skew")         // defined just above
	_ = command.MarkFlagRequired("spec") // likewise
	command.RunE = func(*cobra.Command, []string) (err error) {
		pod.Spec, err = fleet.ReadSpec(*spec)
		if err != nil {
			return err
		}
		return fleet.Work(c.catchInterrupts(pod.Log).context, pod)
	}
	return command
}
