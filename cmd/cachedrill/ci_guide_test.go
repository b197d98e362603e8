package main

import (
	"os"
	"regexp"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
	"go.yaml.in/yaml/v3"
)

// cijobs writes the commands of the CI guide's jobs, up to the drill itself, to github.sh and gitlab.sh.
func cmdCIJobs(ts *testscript.TestScript, _ bool, _ []string) {
	guide, err := os.ReadFile("../../docs/guides/ci.md")
	ts.Check(err)
	var jobs struct {
		GitHub struct {
			Drill struct{ Steps []struct{ Run, If string } }
		} `yaml:"jobs"`
		GitLab struct{ Script []string } `yaml:"cache-drill"`
	}
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(guide, -1) {
		ts.Check(yaml.Unmarshal(block[1], &jobs))
	}
	var github []string
	for _, step := range jobs.GitHub.Drill.Steps {
		if step.If == "" {
			github = append(github, step.Run)
		}
	}
	ts.Check(os.WriteFile(ts.MkAbs("github.sh"), []byte(strings.Join(github, "\n")), 0o600))
	ts.Check(os.WriteFile(ts.MkAbs("gitlab.sh"), []byte(strings.Join(jobs.GitLab.Script, "\n")), 0o600))
}
