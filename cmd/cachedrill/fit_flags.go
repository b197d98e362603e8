package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/traffic/logs"
)

// logFlags say how to read logs, as a replay workload's keys do.
type logFlags struct {
	logs.Config
	fields []string
}

func addLogFlags(command *cobra.Command) *logFlags {
	f, flags := &logFlags{}, command.Flags()
	flags.StringVar(&f.Format, "format", "auto", "the logs' `FORMAT`: combined, cloudfront, alb, json, monitor, twitter or keys; auto recognises it")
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

func (f *logFlags) config(files []string) (logs.Config, error) {
	f.Log = files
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
	for _, p := range problem.All(f.Validate()) {
		key, _, _ := strings.Cut(p.Key, ".")
		problems = append(problems, fmt.Errorf("--%s: %s", cmp.Or(singular[key], key), p.Message))
	}
	return f.Config, errors.Join(problems...)
}
