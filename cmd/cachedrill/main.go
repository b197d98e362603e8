// Command cachedrill sends load and faults at a system with a cache in front of
// a database, and judges what happens against stated bounds.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/run/runner"
)

// version is set by the linker for a release.
var version string

func main() { os.Exit(int(execute(os.Args[1:]))) }

func execute(args []string) exitCode {
	// By default a closed output would end the process in the middle of a fault.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	known := &secrets.Registry{}
	c := &console{args: args, secrets: known, out: known.Writer(os.Stdout)}
	c.err = known.Writer(c.nonBlocking(os.Stderr))
	defer c.drain()
	root := newRoot(c)
	root.SetArgs(args)
	err := root.Execute()
	if err == nil {
		return exitPass
	}
	code := exitUsage
	errors.As(err, &code)
	if errors.As(err, new(runner.NotUndoneError)) {
		code = exitNotUndone // whatever else happened
	}
	if message := strings.TrimSpace(err.Error()); message != "" {
		fmt.Fprintln(c.err, "cachedrill: "+strings.ReplaceAll(message, "\n", "\n            "))
	}
	return code
}

func newRoot(c *console) *cobra.Command {
	root := &cobra.Command{
		Use:   "cachedrill",
		Short: "Load, chaos and a verdict for systems with a cache in front of a database",
		Long: `cachedrill sends realistic reads and writes at a system while it kills shards, flushes
caches or makes a replica lag. Then it checks stale windows, hit ratios and database
query rates against your bounds. Missing evidence never passes.

` + exitCodeHelp,
		Example: `  cachedrill run flash-sale            watch the bundled shop survive a sale
  cachedrill run flash-sale --naive    and fail without its defences
  cachedrill show flash-sale > my.yaml start a profile of your own`,
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetOut(c.out)
	root.SetErr(c.err)
	root.SetFlagErrorFunc(flagError)
	root.AddCommand(newRunCommand(c), newSimulateCommand(c), newCheckCommand(c), newUndoCommand(c), newWatchdogCommand(c), newListCommand(c), newShowCommand(c), newShopCommand(c))
	root.AddCommand(newCapacityCommand(c), newCalibrateCommand(c), newExploreCommand(c), newFitCommand(c), newInitCommand(c), newSchemaCommand(c))
	root.AddCommand(newReportCommand(c), newCompareCommand(c), newTrendCommand(c), newWorkerCommand(c))
	return root
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		return cmp.Or(version, info.Main.Version, "devel")
	}
	return cmp.Or(version, "devel")
}

// exitCode is also an error without words, so that a command can return it,
// alone or joined to a message. Any other error exits with exitUsage.
type exitCode int

const (
	exitPass         exitCode = 0
	exitFail         exitCode = 1
	exitUsage        exitCode = 2
	exitInconclusive exitCode = 3
	exitNotUndone    exitCode = 4
	// exitSignal is added to the number of the signal that interrupted the run.
	exitSignal exitCode = 128
)

const exitCodeHelp = `Exit codes:
  0         pass
  1         fail: a bound was broken
  2         bad usage, profile or preflight: no load was sent
  3         inconclusive: nothing failed, but evidence is missing
  4         a fault or a write could not be undone
  130, 143  interrupted: faults undone, partial run saved`

func (exitCode) Error() string { return "" }

func exitFor(verdict assertions.Verdict) exitCode {
	switch verdict {
	case assertions.Pass:
		return exitPass
	case assertions.Fail:
		return exitFail
	}
	return exitInconclusive
}
