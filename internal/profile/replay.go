package profile

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

func isReplay(w workloads.Workload) bool { return w.Type == workloads.Replay }

func (l *loader) replays() bool { return slices.ContainsFunc(l.Workloads, isReplay) }

// readLogs surveys every replay's log, and takes the keys from them if the profile names none.
func (l *loader) readLogs() error {
	var problems problem.List
	var census workloads.Census
	for i := range l.Workloads {
		w := &l.Workloads[i]
		if !isReplay(*w) {
			continue
		}
		err := l.pickRoute(w)
		if err == nil {
			err = w.ReadLog(workloads.LogOptions{
				Duration: l.Duration, Seed: l.Seed, Catalog: l.catalog, Census: &census,
				RoutePattern: l.routePattern(w.Read), KeysOnly: l.Shop != nil || l.targetIsCache,
			})
		}
		problems.Add(fmt.Sprintf("workloads.%d", i), err)
	}
	if problems.Err() != nil || l.catalog != nil {
		return problems.Err()
	}
	return l.takeKeysFrom(&census)
}

func (l *loader) takeKeysFrom(census *workloads.Census) (err error) {
	l.catalog, l.unlisted = census.Catalog(), census.LeftOut()
	onlyReplays := !slices.ContainsFunc(l.Workloads, func(w workloads.Workload) bool { return !isReplay(w) })
	switch {
	case l.unlisted > 0 && l.Shop != nil:
		return problem.At("keys", "the log has more than the %s ids that can be taken from it, and the shop would lack the rest; "+
			"choose a part of it with from and to, or add keys", units.Count(l.catalog.Len()))
	case l.catalog != nil:
	case !onlyReplays:
		return problem.At("keys", `the key is missing, and the log shows no ids; add keys, or give the replay a pattern such as "/products/${id}"`)
	default:
		// No workload asks for this key.
		l.keyless = true
		l.catalog, err = workloads.Keys{Count: 1}.Open()
	}
	l.columns = l.catalog
	return err
}

// DescribeKeys says how many keys there are, and where they come from if that is a log.
func (p *Profile) DescribeKeys() string {
	if p.keyless {
		return "none: the log's paths show no ids"
	}
	text := units.Count(p.catalog.Len())
	if p.Keys == nil {
		text += " from the log"
	}
	return fmt.Sprintf("%s, the most popular %q", text, p.catalog.ID(1))
}

// routePattern is a read route's path if that alone says which key a request is for, or else "".
func (l *loader) routePattern(name string) string {
	read := l.Target.Reads[name]
	plain := read.Body == "" && strings.EqualFold(cmp.Or(read.Method, http.MethodGet), http.MethodGet)
	if !plain || strings.Count(read.Path, "${") != 1 || !strings.Contains(read.Path, "${id}") && !strings.Contains(read.Path, "${id:path}") {
		return ""
	}
	// Checking the target reports a bad address.
	address, err := template.Expand(cmp.Or(read.URL, l.Target.URL), l.Secrets().Env)
	if err != nil {
		return ""
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	prefix := strings.TrimSuffix(parsed.EscapedPath(), "/")
	if prefix != "" && !strings.HasPrefix(read.Path, "/") {
		return "" // the keys are whole paths, but not those that were logged
	}
	return prefix + read.Path
}

// planNoPages gives each replay's requests that found no page a workload of their own, after all others.
func (p *Profile) planNoPages(plan *results.Plan) {
	for i, w := range p.Workloads {
		if w.NoPageShare() > 0 {
			part := plan.Workloads[i]
			part.Name, part.PartOf, part.Absent = w.Name+"/no-page", w.Name, true
			plan.Workloads = append(plan.Workloads, part)
		}
	}
}

// partOf returns the workload behind a planned one, and the share of its requests that the planned one has.
func (p *Profile) partOf(planned results.Workload) (w workloads.Workload, share float64) {
	w = p.Workloads[slices.IndexFunc(p.Workloads, func(w workloads.Workload) bool { return planned.Within(w.Name) })]
	if planned.PartOf != "" {
		return w, w.NoPageShare()
	}
	return w, 1 - w.NoPageShare()
}
