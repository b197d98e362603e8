package kube

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// fakeKubectl logs each call and its input. It prints the file named like the request, or fails with that file's .error.
const fakeKubectl = `#!/bin/sh
cd "$(dirname "$0")"
input=$(cat)
echo "$*" >> calls
case "$*$input" in
  config*) name=context ;;
  auth*) name=auth ;;
  delete*--interactive=false*) name=delete ;;
  delete*) name=asking ;;
  *proxy*) name=proxy ;;
  */pods\?*) name=pods ;;
  */events\?*) name=events ;;
  *'"kind":"Secret"'*'"name":"drill-files"'*) name=files ;;
  *'"kind":"Secret"'*) name=secret ;;
  *'"kind":"Service"'*) name=service ;;
  *) name=job ;;
esac
printf %s "$input" > $name.input
[ -f $name ] && cat $name
[ ! -f $name.error ] || { cat $name.error >&2; exit 1; }
`

type fake struct {
	*testing.T
	dir string
}

func newFake(t *testing.T) fake {
	f := fake{t, t.TempDir()}
	t.Setenv("PATH", f.dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	f.set("kubectl", fakeKubectl)
	f.set("context", "staging\n")
	f.set("job", `{"apiVersion":"batch/v1","kind":"Job","metadata":{"namespace":"team","uid":"u-1"},"spec":{"backoffLimitPerIndex":0}}`)
	return f
}

func (f fake) set(name, content string) { write(f.T, filepath.Join(f.dir, name), content) }

func (f fake) get(name string) string {
	content, _ := os.ReadFile(filepath.Join(f.dir, name)) // empty if the call was never made
	return string(content)
}

func (f fake) start() (*Job, error) {
	cluster, err := Open(f.Context(), Settings{})
	if err != nil {
		return nil, err
	}
	return cluster.Start(f.Context(), sampleRun())
}

func (f fake) started() *Job {
	job, err := f.start()
	if err != nil {
		f.Fatal(err)
	}
	return job
}

func podList(statuses ...string) string {
	for i, status := range statuses {
		statuses[i] = fmt.Sprintf(`{"metadata":{"name":"drill-%d-abcde","annotations":{%q:"%[1]d"}},"status":%[3]s}`, i, indexKey, status)
	}
	return `{"items":[` + strings.Join(statuses, ",") + `]}`
}

func TestTheJobOwnsAllAndSecretsStayOffCommandLines(t *testing.T) {
	f := newFake(t)
	job := f.started()
	for _, kind := range []string{"secret", "files", "service"} {
		if uid := gjson.Get(f.get(kind+".input"), "metadata.ownerReferences.0.uid").Str; uid != "u-1" {
			t.Errorf("the %s is owned by %q", kind, uid)
		}
	}
	f.set("context", "production\n")
	f.set("pods", podList(`{"phase":"Running"}`))
	f.set("proxy", "reply")
	reply, err := job.Call(t.Context(), 0, "/beat", []byte("sealed"))
	if err != nil || string(reply) != "reply" || f.get("proxy.input") != "sealed" {
		t.Errorf("sent %q, got %q, %v", f.get("proxy.input"), reply, err)
	}
	calls := f.get("calls")
	if !strings.HasSuffix(calls, "/namespaces/team/pods/https:drill-0-abcde:7411/proxy/beat --filename=- --context=staging --namespace=team\n") ||
		strings.Contains(calls, "apply") || strings.Contains(calls, "secret") || strings.Contains(calls, "sealed") {
		t.Errorf("the calls were:\n%s", calls)
	}
}

func TestAFailedStartLeavesNothing(t *testing.T) {
	for want, c := range map[string]struct {
		files   map[string]string
		created bool
	}{
		"forbidden to create pods/proxy":       {map[string]string{"auth": "no\n", "auth.error": ""}, false},
		"cannot be reached: refused;":          {map[string]string{"auth.error": "E0131 10:00:00.1 1 x.go:2] retry\nrefused\n"}, false},
		"Secret cannot be created: over quota": {map[string]string{"secret.error": "over quota"}, true},
		"rbac.yaml":                            {map[string]string{"service.error": `User "u" cannot create resource "services"`}, true},
		"Kubernetes 1.29":                      {map[string]string{"job": `{"spec":{}}`}, true},
	} {
		t.Run(want, func(t *testing.T) {
			f := newFake(t)
			for name, content := range c.files {
				f.set(name, content)
			}
			if _, err := f.start(); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
			if created, deleted := f.get("job.input") != "", strings.Contains(f.get("calls"), "delete jobs.batch drill"); created != c.created || deleted != created {
				t.Errorf("created: %v, deleted: %v", created, deleted)
			}
		})
	}
}

func TestDeleteForbidsQuestionsWhereKubectlHasThem(t *testing.T) {
	f := newFake(t)
	job := f.started()
	f.set("asking.error", "deletion is cancelled")
	if err := job.Delete(); err != nil {
		t.Error(err)
	}
	f.set("delete.error", "error: unknown flag: --interactive")
	if err := errors.Join(os.Remove(filepath.Join(f.dir, "asking.error")), job.Delete()); err != nil {
		t.Errorf("with an older kubectl: %v", err)
	}
}

func TestCallSaysWhyAPodIsNotRunning(t *testing.T) {
	f := newFake(t)
	job := f.started()
	f.set("events", `{"items":[
		{"involvedObject":{"name":"drill"},"reason":"FailedCreate","message":"pods \"drill-0-xyz12\" is forbidden: exceeded quota"},
		{"involvedObject":{"name":"drill-0-abcde"},"reason":"FailedMount","message":"no such claim"},
		{"involvedObject":{"name":"drill-0-abcde"},"reason":"FailedMount","message":"secret \"drill\" not found"}]}`)
	f.set("proxy.error", "connection refused")
	for _, c := range []struct {
		pods, want string
		ended      bool
	}{
		{podList(), `FailedCreate: pods "drill" is forbidden: exceeded quota`, false},
		{podList(`{"phase":"Pending"}`), "FailedMount: no such claim", false},
		{podList(`{"phase":"Pending","conditions":[{"type":"PodScheduled","status":"False","reason":"Unschedulable","message":"no cpu"}]}`), "no cpu; check --cpu", false},
		{podList(`{"phase":"Pending","containerStatuses":[{"state":{"waiting":{"reason":"ErrImagePull","message":"not\u001b\nfound"}}}]}`), "not found; check --image", false},
		{podList(`{"phase":"Running"}`), "connection refused", false},
		{podList(`{"phase":"Failed","containerStatuses":[{"state":{"terminated":{"reason":"OOMKilled","exitCode":137}}}]}`), "137, OOMKilled; raise --memory", true},
		{podList(`{"phase":"Failed","reason":"Evicted","message":"low on disk"}`), "Evicted: low on disk", true},
		{podList(), "it was deleted", true},
	} {
		f.set("pods", c.pods)
		if _, err := job.Call(t.Context(), 0, "/beat", nil); err == nil || !strings.Contains(err.Error(), c.want) || errors.Is(err, ErrEnded) != c.ended {
			t.Errorf("got %v, want %q, ended: %v", err, c.want, c.ended)
		}
	}
}

func TestPodsWithOneTroubleShareALine(t *testing.T) {
	f := newFake(t)
	job := f.started()
	const pulling = `{"phase":"Pending","containerStatuses":[{"state":{"waiting":{"reason":"ImagePullBackOff"}}}]}`
	f.set("pods", podList(`{"phase":"Running"}`, pulling, pulling))
	var said []string
	job.Watch(func(line string) { said = append(said, line) })(true)
	if got := strings.Join(said, "\n"); got != "Pod 1 and 1 more cannot start: ImagePullBackOff"+pullRemedy {
		t.Errorf("said %q", got)
	}
}
