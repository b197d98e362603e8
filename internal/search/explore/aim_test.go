package explore

import (
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/workloads"
)

// aimedShop allows all that an aim can need.
const aimedShop = `
duration: 20s
shop: {cache: {replicas: 1}}
keys: {count: 1000, format: "k${n}"}
personas: {anna: {headers: {Cookie: user=anna}, private: [cart-of-anna]}}
workloads:
  - {name: catalog, type: zipf, rate: 100/s}
  - {name: visitors, type: zipf, read: edge, rate: 50/s, personas: [anna]}
  - {name: edits, type: write, top: 30, read_back: preview}
  - {name: launch, type: write, write: create, key: k1001, absent: true}
explore:
  max_rate: 500/s
  faults: [kill-shard, pause-shard, failover, expire, limit-memory, flush, replica-lag, pause-replication, slow-database, deploy, cut-replicas, fail-origin, lose-replica,
    {type: set, set: {ttl: 1s}}]
assertions:
  - {metric: stale_window, max: 2s}
  - {metric: missed_own_writes, max: 0}
  - {metric: leaks, max: 0}
  - {metric: error_ratio, max: 1%}
`

var aimedFigures = Measured{Routes: []MeasuredRoute{{
	Name: "product", Cached: Yes, FillTime: 80 * time.Millisecond,
	Lifetime: Lifetime{Typical: 10 * time.Second, Shortest: 9 * time.Second, Longest: 11 * time.Second},
}}}

func allowanceToAim(t *testing.T, set ...string) *Allowance {
	t.Helper()
	p, err := profile.Parse("aimed.yaml", []byte(aimedShop), profile.Options{Set: set})
	if err != nil {
		t.Fatal(err)
	}
	allowance, err := NewAllowance(p)
	if err != nil {
		t.Fatal(err)
	}
	return allowance
}

func aimNamed(t *testing.T, aims []Aim, name string) Aim {
	t.Helper()
	i := slices.IndexFunc(aims, func(a Aim) bool { return a.Name == name })
	if i < 0 {
		t.Fatalf("nothing is aimed at %q", name)
	}
	return aims[i]
}

// declaredCauses reads the constants from the source, so that a new one cannot be left out of a list.
func declaredCauses(t *testing.T) (causes []diagnose.Kind) {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), "../../report/diagnose/diagnose.go", nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	for node := range ast.Preorder(file) {
		spec, isValue := node.(*ast.ValueSpec)
		if !isValue {
			continue
		}
		kind, isNamed := spec.Type.(*ast.Ident)
		if isNamed && kind.Name == "Kind" {
			name, _ := strconv.Unquote(spec.Values[0].(*ast.BasicLit).Value)
			causes = append(causes, diagnose.Kind(name))
		}
	}
	return causes
}

func TestSweepEveryCauseAndFaultIsAimedAtWithinTheAllowance(t *testing.T) {
	t.Parallel()
	unprovoked := map[diagnose.Kind]string{
		diagnose.MissingKeys: "it is a mistake in the profile's keys, which the ordinary traffic shows by itself",
	}
	allowance := allowanceToAim(t)
	aims, untried := Aims(allowance, aimedFigures)
	causes := declaredCauses(t)
	if !slices.Contains(causes, diagnose.Herd) {
		t.Fatalf("the causes are %v", causes)
	}
	for _, cause := range causes {
		aimed := slices.ContainsFunc(aims, func(a Aim) bool { return slices.Contains(a.Causes, cause) })
		if aimed == (unprovoked[cause] != "") {
			t.Errorf("the cause %s needs either an aim, or a reason here why none can provoke it", cause)
		}
	}
	for _, s := range allowance.Faults {
		aimNamed(t, aims, s.Type+" under load")
		if !s.Instant() {
			aimNamed(t, aims, "a write during "+s.Type)
		}
	}
	for _, u := range untried {
		if !slices.ContainsFunc(fault.Types(), func(name string) bool { return u.Name == "the fault "+name }) {
			t.Errorf("not tried: %+v", u)
		}
	}
	// Aims leaves out a schedule that is refused, which would hide a mistake in one.
	a := newAimer(allowance, aimedFigures)
	for _, f := range a.failures() {
		for i, k := range f.sketches() {
			_, lack := k.schedule(f.shows)
			if lack.reason != "" {
				t.Errorf("%s, schedule %d: %s", f.name, i, lack.reason)
			}
		}
	}
}

func TestSweepAnAimThatLacksSomethingNamesTheKey(t *testing.T) {
	t.Parallel()
	const onlyReads = "workloads=[{name: catalog, type: zipf, rate: 100/s}]"
	const onlyErrors = "assertions=[{metric: error_ratio, max: 1%}]"
	for _, c := range []struct {
		name, key string
		set       []string
	}{
		{"a write inside a fill", "assertions", []string{onlyErrors}},
		{"a write inside a fill", "workloads", []string{onlyErrors, onlyReads}},
		{"a key that is created or deleted", "workloads", []string{onlyErrors, onlyReads}},
		{"two visitors on one page", "personas", []string{onlyErrors, onlyReads, "personas={}"}},
		{"a hot key", "assertions", []string{"assertions=[{metric: stale_window, max: 2s}]"}},
		{"a surge that ends", "explore.max_rate", []string{"explore.max_rate=150/s"}},
		{"many keys filled together", "explore.faults", nil},
		{"faults that are not allowed", "explore.faults", nil},
	} {
		aims, untried := Aims(allowanceToAim(t, append(c.set, "explore.faults=[]")...), Measured{})
		i := slices.IndexFunc(untried, func(u NotTried) bool { return u.Name == c.name })
		if i < 0 || untried[i].Key != c.key || slices.ContainsFunc(aims, func(a Aim) bool { return a.Name == c.name }) {
			t.Errorf("with %v, want %q not tried for want of %s; got %+v", c.set, c.name, c.key, untried)
		}
	}
}

func TestSweepABurstThatMeetsNoMissDoesNotHold(t *testing.T) {
	t.Parallel()
	const onlyReads, onlyErrors = "workloads=[{name: catalog, type: zipf, rate: 100/s}]", "assertions=[{metric: error_ratio, max: 1%}]"
	seen := func(r MeasuredRoute) Measured {
		r.Name = aimedFigures.Main().Name
		return Measured{Routes: []MeasuredRoute{r}}
	}
	for name, c := range map[string]struct {
		faults   string
		measured Measured
		holds    bool
	}{
		"every key is cached for long": {"[]", seen(MeasuredRoute{Lifetime: Lifetime{Stated: time.Hour}}), false},
		"a fault removes the copy":     {"[expire]", Measured{}, true},
		"the copy expires soon":        {"[]", seen(MeasuredRoute{Lifetime: Lifetime{Stated: 5 * time.Second}}), true},
		"rare keys miss":               {"[]", seen(MeasuredRoute{FillTime: 20 * time.Millisecond}), true},
	} {
		aims, _ := Aims(allowanceToAim(t, onlyReads, onlyErrors, "explore.faults="+c.faults), c.measured)
		aim, report := aimNamed(t, aims, herdAim), &Report{}
		all := len(aim.Schedules)
		if (&explorer{}).reportAim(report, &aimRun{Aim: aim, next: all, trials: all, held: all}) != c.holds {
			t.Errorf("%s: %+v", name, report.Tried)
		}
	}
}

func TestSweepAimsFollowTheMeasuredFigures(t *testing.T) {
	t.Parallel()
	allowance := allowanceToAim(t, "explore.faults=[expire, replica-lag]")
	aims, _ := Aims(allowance, aimedFigures)
	named := func(s profile.Schedule, name string) workloads.Workload {
		return s.Workloads[slices.IndexFunc(s.Workloads, func(w workloads.Workload) bool { return w.Name == name })]
	}

	race := aimNamed(t, aims, "a write inside a fill").Schedules[0]
	fill, writes := named(race, "fill"), named(race, "write")
	if fill.At <= race.Chaos[0].At || writes.At <= fill.At || writes.At > fill.At+20*time.Millisecond || writes.For != 80*time.Millisecond {
		t.Errorf("keys expire at %v and are read at %v, and the writes begin at %v, for %v", race.Chaos[0].At, fill.At, writes.At, writes.For)
	}
	if len(writes.Keys) != maxAimedKeys || !slices.Equal(writes.Keys, race.Chaos[0].Keys) {
		t.Errorf("%v expire, and %v are written", race.Chaos[0].Keys, writes.Keys)
	}
	readers := named(race, "readers")
	if readers.At < fill.At+writes.For+2*time.Second {
		t.Errorf("readers at %v would fill the keys again before the bound has run out", readers.At)
	}

	herd := aimNamed(t, aims, "a burst of reads as a copy expires").Schedules[0]
	if len(herd.Chaos) > 0 || herd.Duration < 12*time.Second || named(herd, "crowd").Stages[1].Rate < 350 {
		t.Errorf("the burst does not outlast a copy: %+v", herd)
	}

	lagged := aimNamed(t, aims, "a write during replica-lag").Schedules[0]
	lag, written := lagged.Chaos[0], named(lagged, "write").At
	if lag.Lag >= 2*time.Second || written < lag.At+lag.Lag || written+lag.Lag > endOf(lag) || lagged.Duration < written+3*time.Second {
		t.Errorf("the write at %v does not test %+v", written, lag)
	}
}

func TestSweepAimsAllowForASlowAndStrictApplication(t *testing.T) {
	t.Parallel()
	slow := Measured{Routes: []MeasuredRoute{{Name: "product", RefusesUnknownIDs: true, Writes: []WriteDelay{{Write: "price", WriteTime: time.Second}}}}}
	aims, untried := Aims(allowanceToAim(t, "explore.faults=[replica-lag, slow-database]"), slow)
	writesOf := func(s profile.Schedule) []workloads.Workload {
		return slices.DeleteFunc(slices.Clone(s.Workloads), func(w workloads.Workload) bool { return !w.Writes() })
	}

	lagged := aimNamed(t, aims, "a write during replica-lag").Schedules[0]
	write := writesOf(lagged)[0]
	if write.Key != "k1" || endOf(lagged.Chaos[0]) < write.At+4*time.Second {
		t.Errorf("want one key written, well inside the lag: %+v, %+v", write, lagged.Chaos[0])
	}

	// Each key is written twice here, as nothing else can make it miss.
	writes := writesOf(aimNamed(t, aims, "a write inside a fill, during slow-database").Schedules[0])
	if len(writes) < 4 || writes[0].Key != "k30" || writes[2].At < writes[1].At+3*time.Second {
		t.Errorf("want the keys one at a time, further apart than the bound: %+v", writes)
	}

	if !slices.ContainsFunc(untried, func(u NotTried) bool { return u.Name == "unknown ids" && u.Key == "target.reads.product.expect" }) {
		t.Errorf("unknown ids would only find that the status is not 404: %+v", untried)
	}
}

func TestSweepAimsWaitForABoundThatStartsLate(t *testing.T) {
	t.Parallel()
	aims, _ := Aims(allowanceToAim(t, "explore.faults=[flush]", "assertions=[{metric: error_ratio, max: 1%, from: 12s}]"), Measured{})
	for _, a := range aims {
		if strings.Contains(a.Name, "flush") && a.Schedules[0].Chaos[0].At < 12*time.Second {
			t.Errorf("%s comes at %v", a.Name, a.Schedules[0].Chaos[0].At)
		}
	}
	aimNamed(t, aims, "flush under load")
}
