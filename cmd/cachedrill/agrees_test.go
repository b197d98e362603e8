package main

import (
	"math"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/tidwall/gjson"
)

// agrees REAL SIMULATED [figures] compares two runs' verdicts on every bound that the real one could
// decide. With "figures", a real run that passed must also agree on the hit ratio and peak demand.
func cmdAgrees(ts *testscript.TestScript, _ bool, args []string) {
	measured, simulated := gjson.Parse(ts.ReadFile(args[0]+"/summary.json")), gjson.Parse(ts.ReadFile(args[1]+"/summary.json"))
	theirs := simulated.Get("assertions").Array()
	for i, ours := range measured.Get("assertions").Array() {
		// On real servers one lucky fill can end a collapse at any moment, so its recovery is not compared.
		if len(args) < 3 && strings.Contains(ours.Raw, "after") {
			continue
		}
		if verdict := ours.Get("verdict").Str; verdict != "inconclusive" && verdict != theirs[i].Get("verdict").Str {
			ts.Fatalf("measured %s\nsimulated %s", ours.Raw, theirs[i].Raw)
		}
	}
	if len(args) < 3 || measured.Get("verdict").Str != "pass" {
		return
	}
	hitRatio := func(run gjson.Result) float64 { return run.Get("load.hits").Num / run.Get("load.planned").Num }
	demand := func(run gjson.Result) float64 { return run.Get(`assertions.#(metric=="db_demand").observed`).Num }
	if math.Abs(hitRatio(measured)-hitRatio(simulated)) > 0.01 || math.Abs(demand(measured)/demand(simulated)-1) > 0.15 {
		ts.Fatalf("hit ratio %v against %v, demand %v against %v", hitRatio(measured), hitRatio(simulated), demand(measured), demand(simulated))
	}
}
