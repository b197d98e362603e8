package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
	"github.com/cachedrill/cachedrill/internal/profile/incident"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/internal/traffic/dashboard"
)

// dashboardFlags say where an incident's figures are, and how to read them.
type dashboardFlags struct {
	dashboard.Config
	command                *cobra.Command
	sources                map[string]*string
	series, units, headers []string
	server                 string
	tls                    tlsconfig.Config
	permissions            connect.Permissions
}

var figureWords = map[string]string{
	"load": "the rate of reads", "hit_ratio": "the hit ratio", "db_demand": "the rate of queries sent to the database",
	"db_qps": "the rate of queries that the database ran", "latency": "a percentile of latency", "error_ratio": "the share of errors",
}

func addDashboardFlags(command *cobra.Command) *dashboardFlags {
	f, flags := &dashboardFlags{command: command, sources: map[string]*string{}}, command.Flags()
	for _, m := range incident.Figures {
		f.sources[m.Name] = flags.String(dashboard.Flag(m.Name)[2:], "", "take "+figureWords[m.Name]+" from this `SOURCE`")
	}
	flags.StringArrayVar(&f.series, "series", nil, "choose a source's series, as `FIGURE=NAME`; * stands for any text, and rates that match are added up")
	flags.StringArrayVar(&f.units, "unit", nil, "what bare numbers are, as `FIGURE=UNIT`: latency=ms, hit_ratio=fraction, load=/m, load=counter")
	flags.DurationVar(&f.Window, "window", 0, "the `TIME` over which the panels took their rates, where a source does not say")
	flags.Float64Var(&f.Percentile, "percentile", 0, "the percentile `P` that --latency has, where its name does not say")
	flags.Float64Var(&f.Compress, "compress", 1, "run the incident `N` times as fast, at the same rates")
	flags.StringVar(&f.Zone, "zone", "", "the `ZONE` of a dashboard's times that name none, such as Europe/Berlin")
	flags.StringVar(&f.Dates, "dates", "", "the `ORDER` in an export's 01/02/2026: day-first or month-first")
	flags.StringVar(&f.Decimal, "decimal", "", "the decimal `MARK` in an export's 1,234: point or comma")
	flags.StringVar(&f.server, "prometheus", "", "send the sources that are queries to the server at this `URL`, for the time from --from to --to")
	flags.DurationVar(&f.Step, "step", 0, "the `TIME` between a query's values (default: about 500 in all)")
	flags.StringArrayVar(&f.headers, "header", nil, "send this `HEADER` to Prometheus, as in 'Authorization: Bearer ${env:TOKEN}'; repeat it for each")
	flags.StringVar(&f.tls.CA, "ca", "", "trust the certificate authorities in this PEM `FILE` for Prometheus")
	flags.StringVar(&f.tls.Cert, "cert", "", "show Prometheus the certificate and key in this PEM `FILE`")
	flags.StringSliceVar(&f.permissions.Hosts, "allow", nil, "allow contact with this `HOST` outside loopback")
	return f
}

func (f *dashboardFlags) config(known *secrets.Registry) (dashboard.Config, error) {
	f.Sources = map[string]string{}
	for name, source := range f.sources {
		if *source != "" {
			f.Sources[name] = *source
		}
	}
	for _, flag := range strings.Fields("series unit window percentile compress zone dates decimal prometheus step header ca cert allow") {
		if len(f.Sources) == 0 && f.command.Flags().Changed(flag) {
			return f.Config, fmt.Errorf("--%s is for a dashboard's figures; add one, such as --load SOURCE", flag)
		}
	}
	var badSeries, badUnits, badServer error
	f.Series, badSeries = f.byFigure("--series", f.series)
	f.Units, badUnits = f.byFigure("--unit", f.units)
	if f.server != "" {
		badServer = f.connect(known)
	}
	return f.Config, errors.Join(badSeries, badUnits, badServer)
}

func (f *dashboardFlags) byFigure(flag string, settings []string) (map[string]string, error) {
	values := map[string]string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		name = strings.ReplaceAll(name, "-", "_")
		switch {
		case f.Sources[name] == "" || value == "":
			return nil, fmt.Errorf("%s %s: write FIGURE=VALUE, for a figure that has a source: %s", flag, setting, strings.Join(slices.Sorted(maps.Keys(f.Sources)), ", "))
		case values[name] != "":
			return nil, fmt.Errorf("%s is given twice for %s; keep one", flag, name)
		}
		values[name] = value
	}
	return values, nil
}

// connect checks the server's address, and makes no connection yet.
func (f *dashboardFlags) connect(known *secrets.Registry) error {
	server := signals.Config{Prometheus: f.server, Headers: map[string]string{}, TLS: &f.tls}
	address, _ := template.Expand(f.server, secrets.Getenv) // Hosts reports a missing variable
	credentials := secrets.WithinSetting(address)
	for _, header := range f.headers {
		name, value, found := strings.Cut(header, ":")
		if !found {
			return errors.New("--header needs a name and a value; write it as 'Name: value'")
		}
		server.Headers[name], credentials = value, append(credentials, secrets.InHeader(name, strings.TrimSpace(value)).Typed()...)
	}
	for _, credential := range credentials {
		known.Add(credential)
	}
	for _, reference := range template.References(f.server) {
		if reference.Role == template.Leading || reference.Role == template.Server {
			known.AddSetting(reference.Name)
		}
	}
	hosts, err := server.Hosts(known.Env)
	for _, p := range problem.All(err) {
		key, _, _ := strings.Cut(strings.TrimPrefix(p.Key, "tls."), ".")
		return fmt.Errorf("--%s: %s", strings.NewReplacer("headers", "header", "tls", "cert").Replace(key), p.Message)
	}
	if !f.permissions.Allows(hosts[0]) {
		return fmt.Errorf("--prometheus: %s is outside loopback; if you may query it, add --allow %[1]s", hosts[0])
	}
	f.Ask = func(query string, from, to time.Time, step time.Duration) ([]model.SampleStream, error) {
		return server.Past(known.Env, query, from, to, step)
	}
	return nil
}
