package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"
)

// ciJob stands in for a runner. It takes every script and variable from action.yml or ci/gitlab.yml.
type ciJob struct {
	t         *testing.T
	workspace string
	inputs    map[string]string
	env       []string
	// drill is the process of the step that runs the profile. It is nil if an earlier step failed.
	drill *exec.Cmd
	// cancel signals that step as the runner would.
	cancel func()
	// last runs the steps that always run.
	last func()

	// code is that of the first step that failed.
	code int
	// artifact is the folder that would be uploaded, and summary what GitHub would show.
	artifact, summary string
	logs              []string
}

type ciInputs map[string]struct {
	Description, Type string
	Required          bool
	Default           *string
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func textOf(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(text)
}

// values refuses what a user could not give or leave out.
func (j *ciJob) values(declared ciInputs) map[string]string {
	values := map[string]string{}
	for name, input := range declared {
		if input.Default != nil {
			values["inputs."+name] = *input.Default
		}
	}
	for name, value := range j.inputs {
		if declared[name].Description == "" {
			j.t.Fatalf("there is no input %q", name)
		}
		values["inputs."+name] = value
	}
	return values
}

var ciExpression = regexp.MustCompile(`\$(?:\{\{|\[\[) (\S+) (?:\}\}|\]\])`)

func (j *ciJob) interpolate(text string, values map[string]string) string {
	return ciExpression.ReplaceAllStringFunc(text, func(expression string) string {
		name := ciExpression.FindStringSubmatch(expression)[1]
		value, known := values[name]
		if !known && !strings.HasPrefix(name, "steps.") {
			j.t.Fatalf("%s has no value", expression)
		}
		return value
	})
}

func (j *ciJob) start(shell, script string, env ...string) *exec.Cmd {
	dir := j.t.TempDir()
	must(j.t, os.WriteFile(filepath.Join(dir, "step"), []byte(script), 0o600))
	log, err := os.Create(filepath.Join(dir, "log"))
	must(j.t, err)
	defer log.Close()
	j.logs = append(j.logs, log.Name())
	step := exec.Command(shell, "-e", filepath.Join(dir, "step"))
	step.Dir, step.Env, step.Stdout, step.Stderr = j.workspace, slices.Concat(env, j.env), log, log
	step.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	must(j.t, step.Start())
	j.t.Cleanup(func() {
		if step.ProcessState == nil {
			killTree(step.Process.Pid)
			_ = step.Wait() // only to leave nothing behind
		}
	})
	return step
}

func (j *ciJob) wait(step *exec.Cmd) {
	_ = step.Wait() // the code tells
	j.code = cmp.Or(j.code, step.ProcessState.ExitCode())
}

func (j *ciJob) log() (text string) {
	for _, path := range j.logs {
		text += textOf(j.t, path)
	}
	return text
}

// end lets the job run to its end.
func (j *ciJob) end() *ciJob {
	if j.drill != nil {
		j.wait(j.drill)
	}
	j.last()
	return j
}

func (j *ciJob) want(code int, said string) {
	j.t.Helper()
	if j.code != code || !strings.Contains(j.log(), said) {
		j.t.Fatalf("exit code %d, want %d and %q\n%s", j.code, code, said, j.log())
	}
}

// killTree is the death of a machine, as far as one job can tell: no process lives to see another end.
func killTree(root int) {
	tree := []int{root}
	for i := 0; i < len(tree); i++ {
		_ = syscall.Kill(tree[i], syscall.SIGSTOP) // it may have ended
		others, _ := filepath.Glob("/proc/[0-9]*")
		for _, other := range others {
			status, _ := os.ReadFile(other + "/status")
			pid, err := strconv.Atoi(filepath.Base(other))
			if err == nil && strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", tree[i])) {
				tree = append(tree, pid)
			}
		}
	}
	for i := range tree {
		_ = syscall.Kill(tree[len(tree)-1-i], syscall.SIGKILL)
	}
}

func strictly(t *testing.T, path string) *yaml.Decoder {
	decoder := yaml.NewDecoder(strings.NewReader(textOf(t, "../..", path)))
	decoder.KnownFields(true)
	return decoder
}

type actionStep struct {
	Name, ID, If, Shell, Run, Uses string
	Env, With                      map[string]string
}

// startOnGitHub goes as far as starting the drill. home is what the runner keeps between jobs.
func startOnGitHub(j *ciJob, home string) {
	var action struct {
		Name, Description string
		Branding          map[string]string
		Inputs            ciInputs
		Outputs           map[string]struct{ Description, Value string }
		Runs              struct {
			Using string
			Steps []actionStep
		}
	}
	must(j.t, strictly(j.t, "action.yml").Decode(&action))
	checkout, err := filepath.Abs("../..")
	must(j.t, err)
	if signal.Ignored(syscall.SIGINT) { // as in a background job; a shell cannot trap what it inherits as ignored
		signal.Notify(make(chan os.Signal, 1), syscall.SIGINT)
	}
	temp := j.t.TempDir()
	j.env = append(j.env, "GITHUB_ACTIONS=true", "GITHUB_SHA=c0ffee", "GITHUB_RUN_ID=41", "GITHUB_RUN_ATTEMPT=2", "GITHUB_REPOSITORY=shop/web",
		"GITHUB_WORKSPACE="+j.workspace, "GITHUB_ACTION_PATH="+checkout, "RUNNER_TEMP="+temp, "HOME="+home,
		"GITHUB_STEP_SUMMARY="+temp+"/summary", "GITHUB_PATH="+temp+"/path")
	values := j.values(action.Inputs)
	values["github.action_repository"] = "tools/cachedrill"
	start := func(step actionStep) *exec.Cmd {
		env := []string{"GITHUB_OUTPUT=" + temp + "/output-" + step.ID}
		for name, value := range step.Env {
			env = append(env, name+"="+j.interpolate(value, values))
		}
		return j.start(step.Shell, j.interpolate(step.Run, values), env...)
	}
	run := func(step actionStep) {
		j.wait(start(step))
		outputs, _ := os.ReadFile(temp + "/output-" + step.ID) // a step that failed has none
		for line := range strings.Lines(string(outputs)) {
			name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
			values["steps."+step.ID+".outputs."+name] = value
		}
	}
	steps := action.Runs.Steps
	run(steps[0])
	if j.code == 0 {
		j.drill = start(steps[1])
	}
	j.cancel = func() { must(j.t, j.drill.Process.Signal(syscall.SIGINT)) }
	j.last = func() {
		for _, step := range steps[2:] {
			switch {
			case !holds(step.If, values, j.code):
			case step.Uses != "":
				j.artifact, j.summary = j.interpolate(step.With["path"], values), textOf(j.t, temp, "summary")
			default:
				run(step)
			}
		}
		if code := j.interpolate(action.Outputs["exit-code"].Value, values); j.drill != nil && j.code >= 0 && code != fmt.Sprint(j.code) {
			j.t.Errorf("the output exit-code is %q after exit code %d", code, j.code)
		}
	}
}

// holds evaluates a step's condition: always(), and comparisons with a text, joined by &&.
func holds(condition string, values map[string]string, code int) bool {
	if code != 0 && !strings.Contains(condition, "always()") {
		return false
	}
	for _, test := range regexp.MustCompile(`(\S+) ([!=]=) '(.*?)'`).FindAllStringSubmatch(condition, -1) {
		if (values[test[1]] == test[3]) != (test[2] == "==") {
			return false
		}
	}
	return true
}

type gitLabJob struct {
	Stage, Timeout string
	ResourceGroup  string `yaml:"resource_group"`
	Interruptible  bool
	Variables      map[string]yaml.Node
	Script         []string
	AfterScript    []string `yaml:"after_script"`
	Artifacts      struct {
		When    string
		Paths   []string
		Reports struct{ JUnit string }
	}
}

func gitLabTemplate(t *testing.T) (ciInputs, gitLabJob) {
	var header struct{ Spec struct{ Inputs ciInputs } }
	var jobs map[string]gitLabJob
	template := strictly(t, "ci/gitlab.yml")
	must(t, template.Decode(&header))
	must(t, template.Decode(&jobs))
	return header.Spec.Inputs, jobs["$[[ inputs.name ]]"]
}

func startOnGitLab(j *ciJob, home string) {
	inputs, job := gitLabTemplate(j.t)
	values := j.values(inputs)
	j.env = append(j.env, "GITLAB_CI=true", "CI_COMMIT_SHA=c0ffee", "CI_JOB_ID=41.2", "CI_PROJECT_ID=7", "CI_PROJECT_DIR="+j.workspace, "CI_BUILDS_DIR="+home)
	for name, node := range job.Variables {
		variable := struct {
			Value  string
			Expand bool
		}{node.Value, true}
		if node.Kind == yaml.MappingNode {
			must(j.t, node.Decode(&variable))
		}
		value := j.interpolate(variable.Value, values)
		if variable.Expand {
			value = os.Expand(value, func(string) string { return "expanded" })
		}
		j.env = append(j.env, name+"="+value)
	}
	start := func(lines []string) *exec.Cmd {
		return j.start("bash", j.interpolate(strings.Join(lines, "\n"), values))
	}
	j.drill = start(job.Script)
	// The shell executor signals the process group. The job's own shell then ends at once, before the drill.
	j.cancel = func() { must(j.t, syscall.Kill(-j.drill.Process.Pid, syscall.SIGTERM)) }
	j.last = func() {
		_ = start(job.AfterScript).Wait() // GitLab ignores its exit code
		dir := filepath.Join(j.workspace, job.Artifacts.Paths[0])
		if _, err := os.Stat(dir); err == nil && job.Artifacts.When == "always" {
			j.artifact, j.summary = dir, textOf(j.t, dir, "summary.md")
		}
		if filepath.Join(j.workspace, job.Artifacts.Reports.JUnit) != filepath.Join(dir, "junit.xml") {
			j.t.Errorf("the JUnit report is looked for in %s", job.Artifacts.Reports.JUnit)
		}
	}
}
