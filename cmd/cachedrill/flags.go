package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/internal/shop/stack"
	"github.com/cachedrill/cachedrill/profiles/builtin"
)

// profileFlags change a profile as it is loaded.
type profileFlags struct {
	command *cobra.Command
	options profile.Options
	seed    uint64
}

func addProfileFlags(command *cobra.Command) *profileFlags {
	f := &profileFlags{command: command}
	flags := command.Flags()
	flags.StringArrayVar(&f.options.Set, "set", nil, "override a profile key, as `PATH=YAML`; list items go by name: workloads.catalog.rate=500/s")
	flags.Float64Var(&f.options.Scale, "scale", 1, "multiply every read rate by `X`")
	flags.Uint64Var(&f.seed, "seed", 0, "fix every random draw with the seed `N` (default: the profile's)")
	flags.BoolVar(&f.options.Naive, "naive", false, "apply the profile's naive: overrides; for the reference shop, no defences")
	command.ValidArgsFunction = completeProfile
	return f
}

func (f *profileFlags) chosen(c *console) profile.Options {
	options := f.options
	options.Secrets = c.secrets
	if f.command.Flags().Changed("seed") {
		options.Seed = &f.seed
	}
	return options
}

func (f *profileFlags) load(c *console, source string) (*profile.Profile, error) {
	options := f.chosen(c)
	if err := runner.CheckScale(options.Scale); err != nil {
		return nil, err
	}
	return profile.Load(source, options)
}

func (f *profileFlags) checkStack(p *profile.Profile) error {
	if !p.Ephemeral() && f.command.Flags().Changed("stack") {
		return errors.New("--stack is for the reference shop, and this profile has a target of its own; leave the flag out")
	}
	return nil
}

// completeProfile offers the built-in names that fit, and otherwise files.
func completeProfile(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	names := slices.DeleteFunc(builtin.Names(), func(name string) bool { return !strings.HasPrefix(name, typed) })
	return names, cobra.ShellCompDirectiveDefault
}

// stackFlag is the value of --stack.
type stackFlag struct{ kind *stack.Kind }

var stackKinds = []string{string(stack.Embedded), string(stack.Local)}

func addStackFlag(command *cobra.Command, kind *stack.Kind) {
	*kind = stack.Embedded
	command.Flags().Var(stackFlag{kind}, "stack", "what the reference shop runs on: in-process models, or real Valkey and PostgreSQL")
	_ = command.RegisterFlagCompletionFunc("stack", cobra.FixedCompletions(stackKinds, cobra.ShellCompDirectiveNoFileComp)) // defined just above
}

func (f stackFlag) String() string { return string(*f.kind) }
func (stackFlag) Type() string     { return strings.Join(stackKinds, "|") }

func (f stackFlag) Set(text string) error {
	if !slices.Contains(stackKinds, text) {
		return fmt.Errorf("use %s", strings.Join(stackKinds, " or "))
	}
	*f.kind = stack.Kind(text)
	return nil
}

func addAccessFlags(command *cobra.Command) *connect.Access {
	access := &connect.Access{}
	addStackFlag(command, &access.Stack)
	addPermissionFlags(command, &access.Permissions)
	return access
}

func addPermissionFlags(command *cobra.Command, permissions *connect.Permissions) {
	command.Flags().StringSliceVar(&permissions.Hosts, "allow", nil, "allow contact with this `HOST` outside loopback; repeat it, or give a list with commas")
	command.Flags().BoolVar(&permissions.Exec, "allow-exec", false, "allow the profile to run its commands")
}

// addDetailsFlag is for each command that prints a run's verdict.
func (c *console) addDetailsFlag(command *cobra.Command) {
	command.Flags().BoolVar(&c.details, "details", false, "print the whole verdict, and not only what fits on one screen")
}

var onceFlag = regexp.MustCompile(`^--(out|label)(=|$)`)

// repeatCommand is this command line without --out, which cannot be used twice, and without --label, since a repeat may test another build.
func (c *console) repeatCommand() []string {
	command := []string{"cachedrill"}
	for i := 0; i < len(c.args); i++ {
		switch onceFlag.FindString(c.args[i]) {
		case "":
			command = append(command, c.args[i])
		case "--out", "--label":
			i++
		}
	}
	return runner.MaskArgs(command, c.secrets)
}

// arguments is cobra.RangeArgs with a message that says what is wanted.
func arguments(minCount, maxCount int, what string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < minCount || len(args) > maxCount {
			return fmt.Errorf("%s takes %s; %s", command.Name(), what, seeHelp(command))
		}
		return nil
	}
}

func oneArgument(what string) cobra.PositionalArgs { return arguments(1, 1, what) }

func seeHelp(command *cobra.Command) string {
	return fmt.Sprintf("see \"%s --help\"", command.CommandPath())
}

// wantedValues replace the words of Go's parsers, by the type of the flag.
var wantedValues = map[string]string{
	"bool":     "true or false, or no value",
	"duration": "a time with its unit, such as 30s or 5m",
	"float64":  "a number, such as 2 or 0.5",
	"int":      "a whole number",
	"uint64":   "a whole number, 0 or more",
}

// flagError adds a remedy to an error in parsing flags.
func flagError(command *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		if wanted := wantedValues[invalid.GetFlag().Value.Type()]; wanted != "" {
			return fmt.Errorf("--%s cannot be %q; give %s", invalid.GetFlag().Name, invalid.GetValue(), wanted)
		}
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		var known []string
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden {
				known = append(known, "--"+flag.Name)
			}
		})
		if len(known) > 1 { // --help alone is no likely meaning
			return fmt.Errorf("%w; %s", err, problem.Suggest("--"+unknown.GetSpecifiedName(), known))
		}
	}
	return fmt.Errorf("%w; %s", err, seeHelp(command))
}
