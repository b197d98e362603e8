package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/fleet/kube"
	"github.com/cachedrill/cachedrill/internal/shop/stack"
)

const (
	mostWorkers       = 1000
	longestStartDelay = time.Hour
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
	if f.workers < 1 || f.workers > mostWorkers {
		refuse("--workers %d is out of range; give a number from 1 to %d", f.workers, mostWorkers)
	}
	if f.startTimeout < time.Second || f.startTimeout > longestStartDelay {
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
