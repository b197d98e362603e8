package preflight

import (
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/results"
)

type partlyCounted struct {
	control.Replica
	coverage driver.Coverage
}

func (d partlyCounted) Coverage() driver.Coverage { return d.coverage }

func TestUncountedQueriesAreToldAtTheirLine(t *testing.T) {
	p, err := profile.Parse("p.yaml", []byte(`duration: 10s
target: {url: "http://localhost:1", reads: {product: {path: "/p/${id}"}}}
database: {primary: "mysql://drill@localhost:1/shop"}
keys: {count: 10}
workloads: [{name: reads, type: zipf, rate: 10/s}]
assertions: [{metric: db_qps, max: 5/s}]`), profile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for coverage, want := range map[driver.Coverage]struct{ warning, err string }{
		{}:                                    {},
		{Uncounted: "list it"}:                {warning: "p.yaml:3: database: no max on db_qps can pass: list it"},
		{Uncounted: "grant it", Denied: true}: {err: "p.yaml:3: database: no max on db_qps can pass: grant it"},
	} {
		r := &PreparedRun{Profile: p, Env: &run.Environment{System: control.System{Replica: partlyCounted{coverage: coverage}}}}
		refusal := ""
		err := r.findCoverage(&results.Signal{Name: "db_qps"})
		if err != nil {
			refusal = p.Locate(err).Error()
		}
		if warning := strings.Join(r.Warnings, "\n"); warning != want.warning || refusal != want.err {
			t.Errorf("%+v: the warning is %q, and the error %q", coverage, warning, refusal)
		}
	}
}
