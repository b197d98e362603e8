package main

import (
	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/profiles/builtin"
)

func newShowCommand(c *console) *cobra.Command {
	return &cobra.Command{
		Use:               "show NAME",
		Short:             "Print a built-in profile as YAML",
		Example:           "  cachedrill show flash-sale > my-sale.yaml",
		Args:              oneArgument("the name of one built-in profile"),
		ValidArgsFunction: cobra.FixedCompletions(builtin.Names(), cobra.ShellCompDirectiveNoFileComp),
		RunE: func(_ *cobra.Command, args []string) error {
			text, err := builtin.YAML(args[0])
			if err == nil {
				_, err = c.out.Write(text)
			}
			return err
		},
	}
}
