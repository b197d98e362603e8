//go:build !race

package main

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cachedrill/cachedrill/internal/dev/testcluster"
)

const (
	workerImage = "cachedrill:test"
	skuCount    = 150
)

// launch is a cachedrill process in a folder that has p.yaml and skus.csv.
type launch struct {
	t       *testing.T
	dir     string
	env     []string
	command *exec.Cmd
	output  bytes.Buffer
}

func newLaunch(t *testing.T, env []string) *launch {
	l := &launch{t: t, dir: t.TempDir(), env: slices.Concat(os.Environ(), env, []string{"KUBECACHEDIR=" + t.TempDir()})}
	profile, err := os.ReadFile("testdata/workers.yaml")
	noError(t, err)
	l.write("p.yaml", profile)
	l.write("skus.csv", skuFile(""))
	return l
}

func skuFile(note string) []byte {
	text := []byte("sku,note\n")
	for n := 1; n <= skuCount; n++ {
		text = fmt.Appendf(text, "sku-%d,%s\n", n, note)
	}
	return text
}

func (l *launch) write(name string, content []byte) {
	noError(l.t, os.WriteFile(filepath.Join(l.dir, name), content, 0o644))
}

func (l *launch) start(args ...string) *launch {
	l.output.Reset()
	l.command = exec.Command("cachedrill", args...)
	l.command.Dir, l.command.Env, l.command.Stdout, l.command.Stderr = l.dir, l.env, &l.output, &l.output
	noError(l.t, l.command.Start())
	command := l.command
	l.t.Cleanup(func() {
		if command.Process.Kill() == nil {
			_ = command.Wait() // only to leave nothing behind
			l.t.Logf("cachedrill was still running:\n%s", &l.output)
		}
	})
	return l
}

func (l *launch) run(args ...string) *launch {
	return l.start(append([]string{"run", "p.yaml", "--out", "out", "--allow", testcluster.Host}, args...)...)
}

// runIn launches three workers with no rights but those that the manual asks for.
func (l *launch) runIn(namespace *testcluster.Namespace, args ...string) *launch {
	namespace.Kubectl("create", "--validate=false", "--filename", "../../docs/kubernetes/rbac.yaml")
	l.env = append(l.env, "KUBECONFIG="+namespace.Kubeconfig("cachedrill"))
	return l.run(append([]string{"--workers", "3", "--image", workerImage}, args...)...)
}

// exits waits for the process, which is killed if it hangs, and returns the run's summary.
func (l *launch) exits(want int) gjson.Result {
	l.t.Helper()
	defer time.AfterFunc(90*time.Second, func() { _ = l.command.Process.Kill() }).Stop()
	_ = l.command.Wait() // the code is checked below
	l.t.Logf("%s\n%s", l.command.Args, &l.output)
	if code := l.command.ProcessState.ExitCode(); code != want {
		l.t.Fatalf("exit code %d, want %d", code, want)
	}
	text, _ := os.ReadFile(filepath.Join(l.dir, "out", "summary.json")) // a killed run has none
	return gjson.ParseBytes(text)
}

func (l *launch) awaitSaved(file, pattern string) {
	l.t.Helper()
	if !testcluster.Eventually(time.Minute, func() bool {
		saved, _ := os.ReadFile(filepath.Join(l.dir, "out", file)) // not there at first
		return regexp.MustCompile(pattern).Match(saved)
	}) {
		l.t.Fatalf("%s never matched %s", file, pattern)
	}
}

func (l *launch) wantOutput(text string) {
	l.t.Helper()
	if !strings.Contains(strings.Join(strings.Fields(l.output.String()), " "), text) {
		l.t.Errorf("the output lacks %q", text)
	}
}

// wantSecretKept looks in all that was printed or saved, and in objects from while the run went on.
func (l *launch) wantSecretKept(namespace *testcluster.Namespace, objects map[string]gjson.Result) {
	l.t.Helper()
	places := map[string]string{"the output": l.output.String()}
	kinds := map[string]int{}
	for name, object := range objects {
		kind, _, _ := strings.Cut(name, "/")
		kinds[kind]++
		if kind != "secrets" {
			places[name] = object.Raw
		} else if !strings.HasSuffix(name, "-files") && !strings.Contains(decodedValues(object.Get("data")), stagingSecret) {
			l.t.Errorf("%s lacks the secret", name)
		}
	}
	if want := map[string]int{"jobs": 1, "pods": 3, "secrets": 2, "services": 1}; !maps.Equal(kinds, want) {
		l.t.Errorf("the run had %v, want %v", kinds, want)
	}
	for _, pod := range namespace.Pods() {
		places["the log of "+pod.Name] = string(pod.Log())
	}
	noError(l.t, filepath.WalkDir(filepath.Join(l.dir, "out"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(path)
		places[path] = string(text)
		return err
	}))
	for place, text := range places {
		if strings.Contains(text, stagingSecret) {
			l.t.Errorf("the secret is in %s", place)
		}
	}
}

func decodedValues(data gjson.Result) (all string) {
	for _, value := range data.Map() {
		text, _ := base64.StdEncoding.DecodeString(value.Str) // the API server has checked it
		all += string(text)
	}
	return all
}

// wantAllGone also checks that no pod was replaced.
func wantAllGone(t *testing.T, namespace *testcluster.Namespace) {
	t.Helper()
	if !testcluster.Eventually(time.Minute, func() bool { return len(namespace.Objects()) == 0 }) {
		t.Errorf("left in the cluster: %v", slices.Sorted(maps.Keys(namespace.Objects())))
	}
	if pods := namespace.Pods(); len(pods) != 3 || slices.ContainsFunc(pods, (*testcluster.Pod).Running) {
		t.Errorf("there have been %d pods; want 3, and none still running", len(pods))
	}
}

func wantField(t *testing.T, summary gjson.Result, path, want string) {
	t.Helper()
	if got := summary.Get(path); !got.Exists() || got.String() != want {
		t.Errorf("%s is %s, want %s", path, got.Raw, want)
	}
}

func wantBetween(t *testing.T, summary gjson.Result, path string, least, most float64) {
	t.Helper()
	if got := summary.Get(path); got.Type != gjson.Number || got.Num < least || got.Num > most {
		t.Errorf("%s is %s, want %g to %g", path, got.Raw, least, most)
	}
}
