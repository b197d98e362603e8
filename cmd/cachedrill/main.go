// Command cachedrill sends load and faults at a system with a cache in front of
// a database, and judges what happens against stated bounds.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/report"
)

// version is set by the linker for a release.
var version string

func main() { os.Exit(int(execute(os.Args[1:]))) }

// console is where commands write. Everything passes through the secrets' keeper.
type console struct {
	args     []string
	secrets  *secrets.Registry
	out, err io.Writer
	outlets  []*outlet
}

func execute(args []string) exitCode {
	// By default a closed output would end the process in the middle of a fault.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	keeper := &secrets.Registry{}
	c := &console{args: args, secrets: keeper, out: keeper.Writer(os.Stdout)}
	c.err = keeper.Writer(c.newOutlet(os.Stderr))
	defer c.drain()
	root := newRoot(c)
	root.SetArgs(args)
	err := root.Execute()
	if err == nil {
		return exitPass
	}
	code := exitUsage
	errors.As(err, &code)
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
	root.AddCommand(newCapacityCommand(c), newFitCommand(c), newInitCommand(c), newSchemaCommand(c))
	root.AddCommand(newReportCommand(c), newCompareCommand(c), newWorkerCommand(c))
	return root
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		return cmp.Or(version, info.Main.Version, "devel")
	}
	return cmp.Or(version, "devel")
}

func isTerminal(file *os.File) bool {
	return term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

func styleOf(file *os.File) report.Style {
	if !isTerminal(file) {
		return report.Style{}
	}
	width, _, _ := term.GetSize(int(file.Fd())) // 0 stands for the default
	return report.Style{Color: os.Getenv("NO_COLOR") == "", Width: width}
}

func (c *console) newLive() *report.Live {
	return report.NewLive(c.err, isTerminal(os.Stderr), styleOf(os.Stderr))
}
