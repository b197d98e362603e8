package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// arguments is cobra.RangeArgs with a message that says what is wanted.
func arguments(least, most int, what string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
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
