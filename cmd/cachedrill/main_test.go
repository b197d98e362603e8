package main

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/tidwall/gjson"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"cachedrill": main})
}

func TestScripts(t *testing.T) {
	t.Parallel()
	params := scriptsIn("testdata/script")
	if testing.Short() {
		params.Dir = ""
		for _, name := range quickScripts {
			params.Files = append(params.Files, "testdata/script/"+name+".txtar")
		}
	}
	testscript.Run(t, params)
}

// quickScripts start no server program, and take a second or two each. With -short, only they are run.
var quickScripts = []string{"closed_output", "fit", "init", "input_files", "killed_early", "two_runs", "usage", "workers_dry_run", "workers_no_start"}

func scriptsIn(dir string) testscript.Params {
	return testscript.Params{
		Dir:                 dir,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			// The race detector's runtime would otherwise pause every process for a second as it exits.
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: scriptCommands,
	}
}

// scriptCommands also gets, from their own files, the commands that only some systems have.
var scriptCommands = map[string]func(ts *testscript.TestScript, negated bool, args []string){
	"accounts":  cmdAccounts,
	"ads":       cmdAds,
	"agrees":    cmdAgrees,
	"await":     cmdAwait,
	"cache":     cmdCache,
	"ceiling":   cmdCeiling,
	"cluster":   cmdCluster,
	"deploy":    cmdDeploy,
	"ends":      cmdEnds,
	"exits":     cmdExits,
	"fetch":     cmdFetch,
	"front":     cmdFront,
	"json":      cmdJSON,
	"metered":   cmdMetered,
	"nodes":     cmdNodes,
	"postgres":  cmdPostgres,
	"respell":   cmdRespell,
	"signal":    cmdSignal,
	"sql":       cmdSQL,
	"start":     cmdStart,
	"stranger":  cmdStranger,
	"toxiproxy": cmdToxiproxy,
	"valkey":    cmdValkey,
}

// exits CODE ARGS... runs cachedrill and checks its exit code. CODE may list several, as in 0|3.
func cmdExits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	err := ts.Exec("cachedrill", args[1:]...)
	if failed, ok := err.(interface{ ExitCode() int }); ok {
		code = failed.ExitCode()
	} else {
		ts.Check(err)
	}
	if !slices.Contains(strings.Split(args[0], "|"), strconv.Itoa(code)) {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// json FILE PATH WANT checks a field. WANT is its text, or a range such as 1.4..1.6.
func cmdJSON(ts *testscript.TestScript, _ bool, args []string) {
	text, err := os.ReadFile(ts.MkAbs(args[0]))
	ts.Check(err)
	got := gjson.GetBytes(text, args[1])
	right := got.Exists() && (got.String() == args[2] || got.Raw == args[2])
	if least, most, isRange := strings.Cut(args[2], ".."); isRange {
		right = got.Type == gjson.Number && got.Num >= gjson.Parse(least).Num && got.Num <= gjson.Parse(most).Num
	}
	if !right {
		ts.Fatalf("%s is %s, want %s", args[1], got.Raw, args[2])
	}
}
