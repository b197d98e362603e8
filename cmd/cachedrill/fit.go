package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/profile/incident"
	"github.com/cachedrill/cachedrill/internal/traffic/fit"
	"github.com/cachedrill/cachedrill/internal/traffic/logs"
)

func newFitCommand(c *console) *cobra.Command {
	command := &cobra.Command{
		Use:   "fit [LOG...]",
		Short: "Describe a log's or a dashboard's traffic, and write a profile that imitates it",
		Long: `Report a log's rate over time, its keys and their Zipf exponent, surges, scans, 404s and the
hit ratio at each cache size. Then write a profile that imitates it, with a key file beside
it unless the ids are numbered. No load is sent, and no file is overwritten.

Without a log, --load takes the load's shape from a dashboard. --hit-ratio, --db-qps, --latency and
the like add the incident's own lines, which reports draw over the run's. A SOURCE is a Grafana CSV
export, a saved reply of Prometheus's query_range, or with --prometheus a query.`,
		Example: `  cachedrill fit access.log
  cachedrill fit 'logs/*.gz' --pattern '/products/${id}' --from 10m --to 25m --out incident.yaml
  cachedrill fit access.log --json
  cachedrill fit --load requests.csv --hit-ratio hits.csv --window 1m
  cachedrill fit --prometheus http://localhost:9090 --load 'sum(rate(http_requests_total[1m]))' \
    --from 2026-03-01T14:00:00Z --to 2026-03-01T15:00:00Z --compress 6`,
	}
	flags, boardFlags := addLogFlags(command), addDashboardFlags(command)
	out := command.Flags().String("out", "", "write the profile to `FILE` (default fitted.yaml, or fitted-N.yaml if that exists)")
	asJSON := command.Flags().Bool("json", false, "print the description as JSON")
	command.RunE = func(_ *cobra.Command, args []string) error {
		board, err := boardFlags.config(c.secrets)
		if err != nil {
			return err
		}
		if len(args)+len(board.Sources) == 0 {
			return errors.New(`fit takes one or more logs, or a dashboard's --load; see "cachedrill fit --help"`)
		}
		config, err := flags.config(args, len(args) == 0 || board.Sources[incident.Load.Name] != "")
		if err != nil {
			return err
		}
		path, err := fittedPath(*out)
		if err != nil {
			return err
		}
		traffic, err := fit.Fit(config, board)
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

func (c *console) writeFitted(traffic *fit.Fitted, path string) error {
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
	next := "Try it with: cachedrill simulate "
	if !traffic.Runs() {
		next = "Draw it over a run with: cachedrill report RUN --incident "
	}
	fmt.Fprintf(c.err, "\nWrote %s. %s%s\n", written, next, path)
	return nil
}

func createFitted(path string, content []byte) error {
	if err := createFile(path, content); err != nil {
		return fmt.Errorf("%w; choose another --out", err)
	}
	return nil
}

// logFlags say how to read logs, as a replay workload's keys do.
type logFlags struct {
	logs.Config
	command *cobra.Command
	fields  []string
}

func addLogFlags(command *cobra.Command) *logFlags {
	f, flags := &logFlags{command: command}, command.Flags()
	flags.StringVar(&f.Format, "format", "auto", "the logs' `FORMAT`: combined, haproxy, w3c, cloudfront, alb, json, har, monitor, twitter, urls or keys; auto recognises it")
	flags.StringVar(&f.Pattern, "pattern", "", "find the key by this `PATTERN`: '/products/${id}', or a regular expression with one group")
	flags.StringArrayVar(&f.fields, "field", nil, "where JSON lines keep time, time_format, method, path, query, status or host, as `NAME=KEY`; repeat it for each")
	flags.DurationVar(&f.Reorder, "reorder", logs.DefaultReorder, "put lines in order that are up to this `TIME` late")
	flags.StringVar(&f.From, "from", "", "begin at this `TIME`: an offset such as 10m, or 2026-03-01T14:05:00Z")
	flags.StringVar(&f.To, "to", "", "stop at this `TIME`, written as for --from")
	flags.StringVar(&f.Include, "include", "", "keep only the paths or keys that match this `REGEX`")
	flags.StringVar(&f.Exclude, "exclude", "", "leave out the paths or keys that match this `REGEX`")
	flags.StringSliceVar(&f.Hosts, "host", nil, "keep only requests that were logged for this `HOST`; repeat it for each")
	flags.StringSliceVar(&f.Statuses, "status", nil, "keep only requests with this `STATUS`, such as 200 or 2xx; repeat it for each")
	return f
}

// config leaves --from and --to unchecked if they are the dashboard's.
func (f *logFlags) config(files []string, cutsDashboard bool) (logs.Config, error) {
	f.Log = files
	if len(files) == 0 {
		for _, flag := range strings.Fields("format pattern field reorder include exclude host status") {
			if f.command.Flags().Changed(flag) {
				return f.Config, fmt.Errorf("--%s is for a log; name one, or leave the flag out", flag)
			}
		}
		return f.Config, nil
	}
	fields := map[string]*string{
		"time": &f.Fields.Time, "time_format": &f.Fields.TimeFormat, "method": &f.Fields.Method,
		"path": &f.Fields.Path, "query": &f.Fields.Query, "status": &f.Fields.Status, "host": &f.Fields.Host,
	}
	for _, field := range f.fields {
		name, key, _ := strings.Cut(field, "=")
		switch {
		case fields[name] == nil:
			return f.Config, fmt.Errorf("--field: there is no field %q; %s", name, problem.Suggest(name, slices.Sorted(maps.Keys(fields))))
		case key == "":
			return f.Config, fmt.Errorf("--field: %s has no key; write it as %[1]s=KEY", name)
		}
		*fields[name] = key
	}
	singular := map[string]string{"fields": "field", "hosts": "host", "statuses": "status"}
	var problems []error
	own := f.Config
	if cutsDashboard {
		own.From, own.To = "", ""
	}
	for _, p := range problem.All(own.Validate()) {
		key, _, _ := strings.Cut(p.Key, ".")
		problems = append(problems, fmt.Errorf("--%s: %s", cmp.Or(singular[key], key), p.Message))
	}
	return f.Config, errors.Join(problems...)
}
