package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/internal/traffic/fit"
)

func newFitCommand(c *console) *cobra.Command {
	command := &cobra.Command{
		Use:   "fit LOG...",
		Short: "Describe logged traffic, and write a profile that imitates it",
		Long: `Report a log's rate over time, its keys and their Zipf exponent, surges, scans, 404s and the
hit ratio at each cache size. Then write a profile that imitates it, with a key file beside
it unless the ids are numbered. Nothing is sent, and no file is overwritten.`,
		Example: `  cachedrill fit access.log
  cachedrill fit 'logs/*.gz' --pattern '/products/${id}' --from 10m --to 25m --out incident.yaml
  cachedrill fit access.log --json`,
	}
	flags := addLogFlags(command)
	out := command.Flags().String("out", "", "write the profile to `FILE` (default fitted.yaml, or fitted-N.yaml if that exists)")
	asJSON := command.Flags().Bool("json", false, "print the description as JSON")
	command.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New(`fit takes one or more logs; see "cachedrill fit --help"`)
		}
		config, err := flags.config(args)
		if err != nil {
			return err
		}
		path, err := fittedPath(*out)
		if err != nil {
			return err
		}
		traffic, err := fit.Describe(config)
		if err != nil {
			return err
		}
		if *asJSON {
			encoder := json.NewEncoder(c.out)
			encoder.SetIndent("", "  ")
			err = encoder.Encode(traffic)
		} else {
			_, err = io.WriteString(c.out, traffic.Text())
		}
		return errors.Join(err, c.writeFitted(traffic, path))
	}
	return command
}

func keyFileBeside(profile string) string {
	return strings.TrimSuffix(profile, filepath.Ext(profile)) + ".keys.csv"
}

// fittedPath refuses a bad --out before a long log is read.
func fittedPath(out string) (string, error) {
	taken := func(profile string) string {
		for _, path := range []string{profile, keyFileBeside(profile)} {
			if _, err := os.Lstat(path); err == nil {
				return path
			}
		}
		return ""
	}
	if out == "" {
		out = "fitted.yaml"
		for n := 2; taken(out) != ""; n++ {
			out = fmt.Sprintf("fitted-%d.yaml", n)
		}
	}
	if path := taken(out); path != "" {
		return "", fmt.Errorf("%s already exists; remove it, or choose another --out", path)
	}
	if _, err := os.Stat(filepath.Dir(out)); errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("there is no folder %s; create it, or choose another --out", filepath.Dir(out))
	}
	return out, nil
}

func (c *console) writeFitted(traffic *fit.Traffic, path string) error {
	written := path
	profile, keys := traffic.Profile(filepath.Base(keyFileBeside(path)))
	if keys != nil {
		if err := createFitted(keyFileBeside(path), keys); err != nil {
			return err
		}
		written += " and " + keyFileBeside(path)
	}
	if err := createFitted(path, profile); err != nil {
		if keys != nil {
			_ = os.Remove(keyFileBeside(path)) // it would be in the way of the next try
		}
		return err
	}
	fmt.Fprintf(c.err, "\nWrote %s. Try it with: cachedrill simulate %s\n", written, path)
	return nil
}

func createFitted(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err == nil {
		_, err = file.Write(content)
		if err = errors.Join(err, file.Close()); err != nil {
			_ = os.Remove(path) // half a file would pass for a whole one
		}
	}
	if err != nil {
		return fmt.Errorf("%w; choose another --out", err)
	}
	return nil
}
