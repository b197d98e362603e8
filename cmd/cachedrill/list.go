package main

import (
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/profiles/builtin"
)

func newListCommand(c *console) *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the built-in profiles",
		Example: "  cachedrill list",
		Args:    arguments(0, 0, "no arguments"),
		RunE: func(*cobra.Command, []string) error {
			table := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
			for _, name := range builtin.Names() {
				text, err := builtin.YAML(name)
				if err != nil {
					return err
				}
				p, err := profile.Parse(name, text, profile.Options{})
				if err != nil {
					return err
				}
				fmt.Fprintf(table, "%s\t%s\n", name, p.Description)
			}
			return table.Flush()
		},
	}
}
