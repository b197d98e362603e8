package kube

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"
)

func sampleRun() Run {
	return Run{
		Name: "drill", Pods: 3, Port: 7411, Spec: []byte("the run's secret"), Deadline: time.Hour, Grace: 90500 * time.Millisecond,
		Settings: Settings{Image: "drill:1", CPU: "2", Memory: "1Gi", Claim: "logs", PullSecrets: []string{"pull"}, NodeSelector: map[string]string{"spot": "no"}},
		Files:    Files{plain: map[string][]byte{"1-keys.csv": []byte("a customer")}, private: map[string][]byte{"2-key.pem": []byte("a private key")}},
	}
}

func TestPodsAreConfinedAndNeverRestarted(t *testing.T) {
	text, err := json.Marshal(sampleRun().job())
	if err != nil {
		t.Fatal(err)
	}
	const pod, worker = "spec.template.spec.", "spec.template.spec.containers.0."
	for key, want := range map[string]string{
		"spec.completionMode": `"Indexed"`, "spec.completions": "3", "spec.parallelism": "3",
		"spec.backoffLimitPerIndex": "0", "spec.backoffLimit": "", "spec.activeDeadlineSeconds": "3600",
		pod + "restartPolicy": `"Never"`, pod + "terminationGracePeriodSeconds": "91", pod + "automountServiceAccountToken": "false",
		pod + "securityContext":                                 `{"runAsNonRoot":true,"seccompProfile":{"type":"RuntimeDefault"}}`,
		pod + "imagePullSecrets.0.name":                         `"pull"`,
		pod + `volumes.#(name=="volume").persistentVolumeClaim`: `{"claimName":"logs","readOnly":true}`,
		worker + "securityContext":                              `{"allowPrivilegeEscalation":false,"readOnlyRootFilesystem":true,"capabilities":{"drop":["ALL"]}}`,
		worker + "resources":                                    `{"requests":{"cpu":"2","memory":"1Gi"},"limits":{"memory":"1Gi"}}`,
	} {
		if got := gjson.GetBytes(text, key).Raw; got != want {
			t.Errorf("%s is %s, want %s", key, got, want)
		}
	}
}

func TestArgumentsNameWhatThePodHas(t *testing.T) {
	run := sampleRun()
	template, service := run.job().Spec.Template, run.service(nil)
	worker := template.Spec.Containers[0]
	value := func(flag string) string { return worker.Args[slices.Index(worker.Args, flag)+1] }
	for dir, readOnly := range map[string]bool{
		path.Dir(value("--spec")): true, value("--files"): true, path.Join(value("--files"), "..", claimVolume): true, value("--out"): false,
	} {
		if !slices.Contains(worker.VolumeMounts, mount{path.Base(dir), dir, readOnly}) {
			t.Errorf("%s is not mounted with readOnly %v: %v", dir, readOnly, worker.VolumeMounts)
		}
	}
	if got := run.secret(nil).Data[path.Base(value("--spec"))]; !bytes.Equal(got, run.Spec) {
		t.Errorf("--spec names a file that holds %q", got)
	}
	if value("--leader") != "drill-0."+service.Metadata.Name || value("--deputy") != "drill-1."+template.Spec.Subdomain {
		t.Errorf("the leader is %s and the standby %s", value("--leader"), value("--deputy"))
	}
	for key, want := range service.Spec.Selector {
		if template.Metadata.Labels[key] != want {
			t.Errorf("the Service selects %s=%s, which the pods lack", key, want)
		}
	}
}

func TestPrintedManifestsHoldNoContents(t *testing.T) {
	text, err := sampleRun().Manifests()
	if err != nil {
		t.Fatal(err)
	}
	for _, content := range []string{"the run's secret", "a customer", "a private key"} {
		if bytes.Contains(text, []byte(content)) || bytes.Contains(text, []byte(base64.StdEncoding.EncodeToString([]byte(content)))) {
			t.Errorf("%q is printed", content)
		}
	}
	var kinds []string
	var manifest struct{ Kind string }
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); decoder.Decode(&manifest) == nil; {
		kinds = append(kinds, manifest.Kind)
	}
	if got := strings.Join(kinds, " "); got != "Job Secret Secret Service" || !bytes.Contains(text, []byte(`spot: "no"`)) {
		t.Errorf("the manifests are %s:\n%s", got, text)
	}
}

func TestAnyProfileGivesAHostName(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		profile := rapid.String().Draw(t, "profile")
		if name := NewName(profile + strings.Repeat("x-", rapid.IntRange(0, 40).Draw(t, "padding"))); !label.MatchString(name + "-999-abcde") {
			t.Fatalf("%q is no host name", name)
		}
	})
}

func TestPodsRefuseSidecarsAndTolerateTaints(t *testing.T) {
	run := sampleRun()
	run.Tolerations = []string{"example.com/pool=load:NoSchedule", "spot", "gpu:NoExecute"}
	template := run.job().Spec.Template
	want := []toleration{{"example.com/pool", "Equal", "load", "NoSchedule"}, {"spot", "Exists", "", ""}, {"gpu", "Exists", "", "NoExecute"}}
	if err := run.Validate(); err != nil || !slices.Equal(template.Spec.Tolerations, want) {
		t.Errorf("got %v, %v", template.Spec.Tolerations, err)
	}
	if template.Metadata.Labels["sidecar.istio.io/inject"] != "false" || template.Metadata.Annotations["linkerd.io/inject"] != "disabled" {
		t.Errorf("got %+v", template.Metadata)
	}
	run.Tolerations = []string{"pool=load:Never"}
	if run.Validate() == nil {
		t.Error("an unknown effect is accepted")
	}
}
