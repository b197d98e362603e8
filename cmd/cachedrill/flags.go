package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/shop/stack"
	"github.com/cachedrill/cachedrill/profiles/builtin"
)

const (
	leastScale    = 1e-6
	greatestScale = 1e6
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

func (f *profileFlags) chosen() profile.Options {
	options := f.options
	if f.command.Flags().Changed("seed") {
		options.Seed = &f.seed
	}
	return options
}

func (f *profileFlags) load(c *console, source string) (*profile.Profile, error) {
	options := f.chosen()
	if !(options.Scale >= leastScale && options.Scale <= greatestScale) {
		return nil, fmt.Errorf("--scale %v is out of range; give a factor from 0.000001 to 1000000", options.Scale)
	}
	options.Secrets = c.secrets
	return profile.Load(source, options)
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

var outFlag = regexp.MustCompile(`^--out(=|$)`)

// repeatCommand is this command line without --out, which cannot be used twice.
func (c *console) repeatCommand() []string {
	command := []string{"cachedrill"}
	for i := 0; i < len(c.args); i++ {
		switch outFlag.FindString(c.args[i]) {
		case "":
			command = append(command, c.args[i])
		case "--out":
			i++
		}
	}
	return c.redactAll(command)
}

// redactAll takes the secrets out of a command's arguments. An override is masked as the saved profile
// is, since a credential that is short, or escaped as YAML, is recognised only by its place.
func (c *console) redactAll(args []string) []string {
	redacted := make([]string, len(args))
	for i, arg := range args {
		setting := strings.TrimPrefix(arg, "--set=")
		if !strings.HasPrefix(setting, "-") && strings.Contains(setting, "=") {
			arg = strings.TrimSuffix(arg, setting) + profile.MaskSetting(setting)
		}
		redacted[i] = c.secrets.Redact(arg)
	}
	return redacted
}
