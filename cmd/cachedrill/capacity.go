package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/internal/run/runner/trials"
	"github.com/cachedrill/cachedrill/internal/search/capacity"
)

const capacityExitHelp = `Exit codes:
  0         the scale of --need passed, by default the profile's own load; with --need 0, a limit was found
  1         the limit is below --need, or no scale passed
  2         bad usage, profile or preflight: no trial was made
  3         inconclusive: the answer is only "at least", and that is below --need; or calibrate doubted the model
  4         a fault or a write could not be undone
  130, 143  interrupted: faults undone, finished trials saved`

func newCapacityCommand(c *console) *cobra.Command {
	command := &cobra.Command{
		Use:   "capacity PROFILE",
		Short: "Find the largest --scale at which every assertion passes",
		Long: `Run a profile at rising scales until a bound breaks, close in on the limit and repeat it.
Print the headroom, the resource that runs out, the bound that gives first and every trial. Each
trial is a run of the profile, with its faults and writes.

With --simulate, also print the range of the answer, the limit with a shard or a database replica
lost and from a cold cache, the load at which the system still recovers, and a ranked table of fixes.

` + capacityExitHelp,
		Example: `  cachedrill capacity flash-sale --simulate
  cachedrill capacity flash-sale --simulate --vary shop.database.connections=10,20,40
  cachedrill capacity staging.yaml --allow staging.shop.example --max 4 --need 2`,
		Args: oneArgument("one profile: a file or a built-in name"),
	}
	flags := addCapacityFlags(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		settings, err := flags.resolve()
		if err != nil {
			return err
		}
		return c.search(args[0], flags, settings)
	}
	return command
}

func (c *console) search(source string, flags *capacityFlags, settings capacity.Settings) error {
	search := trials.Search{Source: source, Options: flags.profile.chosen(c), Vary: flags.vary, Settings: settings, Budget: flags.budget, Rest: flags.rest, Recovery: flags.recovery}
	if flags.command.Flags().Changed("stack") {
		search.ExtraArgs = []string{"--stack", string(flags.access.Stack)}
	}
	err := search.Load(func(p *profile.Profile) error {
		if flags.simulate {
			return connect.Simulable(p)
		}
		return cmp.Or(flags.profile.checkStack(p), flags.access.Permissions.Check(p))
	})
	if err != nil {
		return err
	}
	folder, err := capacity.CreateFolder(flags.out, search.Name, time.Now())
	if err != nil {
		return err
	}
	s := c.newSession(*flags.access)
	s.Simulated = flags.simulate
	found, err := search.Run(s.interrupt.context, s.Runner, folder, c.repeatCommand())
	s.view.Close()
	return c.concludeSearch(found, folder, err, s.interrupt.exitCode())
}

func (c *console) concludeSearch(found *capacity.Report, folder capacity.Folder, err error, interrupted exitCode) error {
	if interrupted != 0 && !errors.As(err, new(runner.NotUndoneError)) {
		err = errors.New("interrupted")
	}
	if found.Empty() && len(saved.Trials(string(folder))) == 0 {
		folder.Discard()
		return errors.Join(err, cmp.Or(interrupted, exitUsage))
	}
	code := exitFor(found.Verdict)
	if err != nil {
		found.Stopped, _, _ = strings.Cut(c.secrets.Redact(strings.TrimSpace(err.Error())), "\n")
		err, code = errors.Join(err, folder.Save(found)), cmp.Or(interrupted, code, exitInconclusive)
	}
	_ = report.Sections(c.out, found.Sections(folder), styleOf(os.Stdout)) // the exit code and the files still tell
	return errors.Join(err, code)
}

const (
	defaultSimulatedMax = 32
	// A model takes no harm from a trial far past its limit.
	realGrowth, simulatedGrowth = 1.5, 2
	// minSearchScale leaves room to descend and to probe above the smallest --scale.
	minSearchScale = 1e-4
	maxRepeats     = 10
	// shortTrial is the requests that one core simulates in a quarter of a minute.
	shortTrial = 6e6
	// defaultBudget takes two cores about four minutes on a large shop.
	defaultBudget = "110M"
)

type capacityFlags struct {
	command        *cobra.Command
	profile        *profileFlags
	access         *connect.Access
	settings       capacity.Settings
	precision, out string
	budgetText     string
	budget         float64
	vary           []string
	simulate       bool
	rest, recovery time.Duration
}

func addCapacityFlags(command *cobra.Command) *capacityFlags {
	f := &capacityFlags{command: command, profile: addProfileFlags(command), access: addAccessFlags(command)}
	flags := command.Flags()
	_ = flags.MarkHidden("scale") // defined just above, and refused with a remedy
	flags.BoolVar(&f.simulate, "simulate", false, "search in virtual time, against the reference shop")
	flags.Float64Var(&f.settings.Max, "max", 0, "never go past the scale `X`; required in real time (default with --simulate: 32)")
	flags.Float64Var(&f.settings.Start, "start", 0, "begin at the scale `X` (default 1, or in real time a quarter of --max if that is less)")
	flags.Float64Var(&f.settings.Need, "need", 1, "exit 1 if the limit is below the scale `X`; 0 only asks for the limit")
	flags.StringVar(&f.budgetText, "budget", defaultBudget, "with --simulate, try losses and fixes until `N` requests are simulated in all; 0, the default with --vary, tries none")
	flags.StringVar(&f.precision, "precision", "5%", "stop once a failure is within this `PERCENT` of a pass")
	flags.IntVar(&f.settings.Repeats, "repeats", 2, "the answer must pass `N` more times")
	flags.StringArrayVar(&f.vary, "vary", nil, "search once for each value, as `PATH=A,B,C`; repeat it for every combination")
	flags.DurationVar(&f.rest, "rest", 10*time.Second, "leave a real target alone for this `TIME` between trials")
	flags.DurationVar(&f.recovery, "recover", 5*time.Minute, "give up if a real target has not recovered from a trial in this `TIME`")
	flags.StringVar(&f.out, "out", "", "save the search in `DIR` (default cachedrill-runs/NAME-capacity-TIME)")
	return f
}

// resolve checks the flags and fills in the defaults that depend on others.
func (f *capacityFlags) resolve() (s capacity.Settings, err error) {
	given := f.command.Flags().Changed
	s = f.settings
	for name, scale := range map[string]float64{"max": s.Max, "start": s.Start, "need": s.Need} {
		if given(name) && (name != "need" || scale != 0) && !(scale >= minSearchScale && scale <= runner.MaxScale) {
			return s, fmt.Errorf("--%s %v is out of range; give a scale from 0.0001 to 1000000", name, scale)
		}
	}
	start := min(1, s.Max/4)
	s.Growth, s.Noisy = realGrowth, true
	if f.simulate {
		if !given("max") {
			s.Max = max(defaultSimulatedMax, s.Start, s.Need)
		}
		start, s.Growth, s.Noisy = min(1, s.Max), simulatedGrowth, false
		s.ShortTrial = shortTrial
	}
	if !given("start") {
		s.Start = start
	}
	f.budget, err = f.resolveBudget()
	if err != nil {
		return s, err
	}
	parse := units.ParseNumber
	if strings.HasSuffix(f.precision, "%") {
		parse = units.ParseRatio
	}
	s.Precision, err = parse(f.precision)
	switch {
	case given("scale"):
		return s, errors.New("--scale is what capacity looks for; use --start for the first one and --max for the highest")
	case s.Max == 0:
		return s, errors.New("a search raises the load until something breaks, so it needs a ceiling; add --max with the highest scale that you may send, or --simulate")
	case s.Start > s.Max, given("need") && s.Need > s.Max:
		return s, fmt.Errorf("--start and --need cannot be above --max %v; lower them, or raise it", s.Max)
	case err != nil || s.Precision < 0.01 || s.Precision > 0.5:
		return s, fmt.Errorf("--precision %s is out of range; give a percentage from 1%% to 50%%", f.precision)
	case s.Repeats < 1 || s.Repeats > maxRepeats:
		return s, fmt.Errorf("--repeats %d is out of range; give a number from 1 to %d", s.Repeats, maxRepeats)
	case f.rest < 0 || f.recovery < 0:
		return s, errors.New("--rest and --recover cannot be negative; give a time such as 30s")
	case f.simulate && given("stack"):
		return s, errors.New("--stack is for real time, and --simulate runs on models; leave one out")
	}
	return s, nil
}

func (f *capacityFlags) resolveBudget() (float64, error) {
	given := f.command.Flags().Changed("budget")
	switch {
	case given && !f.simulate:
		return 0, errors.New("--budget is for the losses and fixes that only a simulated search tries; add --simulate, or leave it out")
	case !given && (!f.simulate || len(f.vary) > 0):
		return 0, nil
	}
	number := strings.NewReplacer("k", "e3", "m", "e6", "g", "e9").Replace(strings.ToLower(f.budgetText))
	budget, err := strconv.ParseFloat(number, 64)
	if err != nil || !(budget >= 0 && budget <= 1e12) {
		return 0, fmt.Errorf("--budget %s is not a number of requests; give one up to 1000G, such as 500M, or 0", f.budgetText)
	}
	return budget, nil
}
