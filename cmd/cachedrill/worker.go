package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/internal/fleet"
)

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
	flags.StringVar(&pod.Deputy, "deputy", "", "pod 1, as `HOST[:PORT]`")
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
