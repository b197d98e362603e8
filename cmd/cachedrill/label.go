package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/results"
)

// addLabelFlag returns labels that are filled in before the command runs. They are
// not parsed with the other flags, whose errors quote a value that may be a secret.
func addLabelFlag(command *cobra.Command) results.Labels {
	labels := results.Labels{}
	pairs := command.Flags().StringArray("label", nil, "record `KEY=VALUE` with the run, such as commit=4f2a91c; repeat it for more")
	command.PreRunE = func(*cobra.Command, []string) error {
		for _, pair := range *pairs {
			key, value, found := strings.Cut(pair, "=")
			if !found {
				return errors.New("--label takes KEY=VALUE; write one such as commit=4f2a91c")
			}
			key, value = strings.TrimSpace(key), strings.TrimSpace(value)
			if earlier, given := labels[key]; given && earlier != value {
				return fmt.Errorf("--label %s is given twice, with different values; leave one out", key)
			}
			labels[key] = value
			if err := labels.Validate(); err != nil {
				return fmt.Errorf("--label: %w", err)
			}
		}
		return nil
	}
	return labels
}
