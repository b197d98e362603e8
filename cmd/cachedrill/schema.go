package main

import (
	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/internal/profile"
)

func newSchemaCommand(c *console) *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of profiles, for editors",
		Long: `Print the JSON Schema of profiles. An editor with the YAML language server then completes and
checks keys in a profile that begins with this line:

  # yaml-language-server: $schema=cachedrill.schema.json`,
		Example: "  cachedrill schema > cachedrill.schema.json",
		Args:    arguments(0, 0, "no arguments"),
		RunE: func(*cobra.Command, []string) error {
			text, err := profile.Schema()
			if err == nil {
				_, err = c.out.Write(text)
			}
			return err
		},
	}
}
