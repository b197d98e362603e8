// Package kube starts a run's workers as a Kubernetes Indexed Job, and reaches them, through kubectl.
package kube

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

// minMemory catches a forgotten unit: to Kubernetes, 512 is bytes and 512m is half of one.
const minMemory = 64 << 20

// Settings are the user's choices of where and how the pods run.
type Settings struct {
	Image string
	// Context and Namespace default to kubectl's.
	Context, Namespace string
	// CPU and Memory are what each pod requests, as Kubernetes quantities.
	CPU, Memory string
	// Claim names a PersistentVolumeClaim that holds the files too large for a Secret.
	Claim        string
	PullSecrets  []string
	NodeSelector map[string]string
	// Tolerations are written as taints are: KEY[=VALUE][:EFFECT].
	Tolerations []string
}

var (
	label     = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)
	subdomain = regexp.MustCompile(`^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$`)
	taint     = regexp.MustCompile(`^([A-Za-z0-9][-\w./]*)(?:=([-\w.]*))?(?::(NoSchedule|PreferNoSchedule|NoExecute))?$`)
	quantity  = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?)([a-zA-Z]*)$`)

	cpuUnits    = map[string]float64{"": 1, "m": 1e-3}
	memoryUnits = map[string]float64{"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40}
)

// Validate words its problems by the flags of run.
func (s Settings) Validate() error {
	var problems []error
	refuse := func(format string, args ...any) { problems = append(problems, fmt.Errorf(format, args...)) }
	switch {
	case s.Image == "":
		refuse("--workers needs --image; build one from scripts/Dockerfile, and push it where the cluster can pull it")
	case strings.ContainsFunc(s.Image, func(r rune) bool { return r <= ' ' || r > unicode.MaxASCII }):
		refuse("--image %q is no image's name; write REPOSITORY:TAG", s.Image)
	}
	if s.Namespace != "" && !label.MatchString(s.Namespace) {
		refuse("--namespace %q is no namespace's name; see \"kubectl get namespaces\"", s.Namespace)
	}
	if amount(s.CPU, cpuUnits) < 1e-3 {
		refuse("--cpu %q is no number of cores; write one such as 2 or 500m", s.CPU)
	}
	if amount(s.Memory, memoryUnits) < minMemory {
		refuse("--memory %q is not at least 64Mi; write an amount such as 512Mi or 2Gi", s.Memory)
	}
	if s.Claim != "" && !subdomain.MatchString(s.Claim) {
		refuse("--volume %q is no claim's name; see \"kubectl get persistentvolumeclaims\"", s.Claim)
	}
	for _, name := range s.PullSecrets {
		if !subdomain.MatchString(name) {
			refuse("--image-pull-secret %q is no Secret's name; see \"kubectl get secrets\"", name)
		}
	}
	for _, text := range s.Tolerations {
		if !taint.MatchString(text) {
			refuse("--toleration %q is no taint; write KEY, KEY=VALUE or KEY=VALUE:EFFECT, where EFFECT is NoSchedule, PreferNoSchedule or NoExecute", text)
		}
	}
	return errors.Join(problems...)
}

// tolerationOf takes text that Validate has passed. Without a value or an effect, it tolerates any.
func tolerationOf(text string) toleration {
	parts := taint.FindStringSubmatch(text)
	if parts[2] == "" {
		return toleration{Key: parts[1], Operator: "Exists", Effect: parts[3]}
	}
	return toleration{Key: parts[1], Operator: "Equal", Value: parts[2], Effect: parts[3]}
}

// amount is 0 for text that is no quantity in these units.
func amount(text string, units map[string]float64) float64 {
	parts := quantity.FindStringSubmatch(text)
	if parts == nil {
		return 0
	}
	number, err := strconv.ParseFloat(parts[1], 64)
	if err != nil {
		return 0
	}
	return number * units[parts[2]]
}

const (
	runLabel = "app.kubernetes.io/instance"
	// The Job controller gives each pod a label and an annotation of this name.
	indexKey = "batch.kubernetes.io/job-completion-index"

	// A pod's mounts are siblings in one folder, each named like its volume,
	// so that a path relative to the files reaches the others.
	mountRoot    = "/cachedrill/"
	secretVolume = "secret"
	filesVolume  = "files"
	claimVolume  = "volume"
	outVolume    = "out"
	specFile     = "spec.json"

	// keptFor is how long a Job whose launcher went away can still be looked at.
	keptFor = 10 * time.Minute
)

// Run is what a run needs of a cluster.
type Run struct {
	// Name is that of the Job and of everything that it owns.
	Name string
	Settings
	Pods, Port int
	// Spec describes the run to the workers, secrets and all.
	Spec  []byte
	Files Files
	// Deadline is when Kubernetes ends the pods, and Grace how long they then have to undo.
	Deadline, Grace time.Duration
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// NewName makes a name that no other run has, and that is a host name even with a pod's index after it.
func NewName(profile string) string {
	name := "cachedrill-" + notInName.ReplaceAllString(strings.ToLower(profile), "-")
	return strings.TrimRight(name[:min(len(name), 40)], "-") + "-" + strings.ToLower(rand.Text()[:6])
}

func (r Run) labels() map[string]string {
	return map[string]string{"app.kubernetes.io/name": "cachedrill", runLabel: r.Name}
}

func (r Run) object(apiVersion, kind string, owners []owner) object {
	return object{apiVersion, kind, metadata{Name: r.Name, Namespace: r.Namespace, Labels: r.labels(), OwnerReferences: owners}}
}

func (r Run) job() job {
	// A service mesh's sidecar would keep the Job from ending, and would retry, pool and time the load's requests.
	labels := r.labels()
	maps.Copy(labels, map[string]string{"sidecar.istio.io/inject": "false", "istio.io/dataplane-mode": "none", "kuma.io/sidecar-injection": "disabled"})
	return job{r.object("batch/v1", "Job", nil), jobSpec{
		CompletionMode: "Indexed", Completions: r.Pods, Parallelism: r.Pods,
		// With backoffLimit: 0, one failed pod would have the controller kill those that are undoing.
		BackoffLimitPerIndex:    new(0),
		PodReplacementPolicy:    "Failed",
		ActiveDeadlineSeconds:   seconds(r.Deadline),
		TTLSecondsAfterFinished: seconds(keptFor),
		Template: podTemplate{metadata{Labels: labels, Annotations: map[string]string{
			"cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
			"karpenter.sh/do-not-disrupt":                    "true",
			"sidecar.istio.io/inject":                        "false",
			"linkerd.io/inject":                              "disabled",
			"consul.hashicorp.com/connect-inject":            "false",
		}}, r.pod()},
	}}
}

func seconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

func (r Run) pod() podSpec {
	pod := podSpec{
		RestartPolicy: "Never", Subdomain: r.Name, TerminationGracePeriodSeconds: seconds(r.Grace), NodeSelector: r.NodeSelector,
		Volumes: []volume{
			{Name: secretVolume, Secret: &secretSource{r.Name}},
			{Name: filesVolume, Secret: &secretSource{r.filesName()}},
			{Name: outVolume, EmptyDir: &struct{}{}},
		},
	}
	if r.Claim != "" {
		pod.Volumes = append(pod.Volumes, volume{Name: claimVolume, Claim: &claimSource{r.Claim, true}})
	}
	for _, name := range r.PullSecrets {
		pod.ImagePullSecrets = append(pod.ImagePullSecrets, named{name})
	}
	for _, text := range r.Tolerations {
		pod.Tolerations = append(pod.Tolerations, tolerationOf(text))
	}
	pod.SecurityContext.RunAsNonRoot, pod.SecurityContext.SeccompProfile.Type = true, "RuntimeDefault"

	// The standby is of most use if it outlives the leader's node.
	apart := weightedTerm{Weight: 100}
	apart.Term.TopologyKey = "kubernetes.io/hostname"
	apart.Term.LabelSelector.MatchExpressions = []requirement{{runLabel, "In", []string{r.Name}}, {indexKey, "In", []string{"0", "1"}}}
	pod.Affinity.PodAntiAffinity.Preferred = []weightedTerm{apart}

	worker := r.container()
	for _, v := range pod.Volumes {
		worker.VolumeMounts = append(worker.VolumeMounts, mount{v.Name, mountRoot + v.Name, v.EmptyDir == nil})
	}
	pod.Containers = []container{worker}
	return pod
}

func (r Run) container() container {
	c := container{
		Name: "worker", Image: r.Image, Command: []string{"cachedrill"},
		Args: []string{
			"worker", "--spec", mountRoot + secretVolume + "/" + specFile, "--files", mountRoot + filesVolume,
			"--index", "$(JOB_COMPLETION_INDEX)", "--listen", "$(POD_IP)",
			"--leader", r.host(0), "--deputy", r.host(1), "--out", mountRoot + outVolume,
		},
		Env: []variable{
			fromField("JOB_COMPLETION_INDEX", "metadata.annotations['"+indexKey+"']"), fromField("POD_IP", "status.podIP"),
			// The root is read-only, and what has no room in a temporary file stays in memory.
			{Name: "TMPDIR", Value: mountRoot + outVolume},
		},
		Ports: []containerPort{{"workers", r.Port}},
		// No CPU limit: throttling would make requests late.
		Resources:                resources{map[string]string{"cpu": r.CPU, "memory": r.Memory}, map[string]string{"memory": r.Memory}},
		TerminationMessagePolicy: "FallbackToLogsOnError",
	}
	c.SecurityContext.ReadOnlyRootFilesystem, c.SecurityContext.Capabilities.Drop = true, []string{"ALL"}
	return c
}

// host is the name that the headless Service gives a pod within its namespace.
func (r Run) host(index int) string { return fmt.Sprintf("%s-%d.%[1]s", r.Name, index) }

func fromField(name, path string) variable {
	v := variable{Name: name}
	v.ValueFrom.FieldRef.FieldPath = path
	return v
}

func (r Run) secret(owners []owner) secret {
	data := map[string][]byte{specFile: r.Spec}
	maps.Copy(data, r.Files.private)
	return secret{object: r.object("v1", "Secret", owners), Immutable: true, Data: data}
}

func (r Run) filesName() string { return r.Name + "-files" }

// filesSecret has the key files and logs. They may hold tokens, and many more people may read a ConfigMap than a Secret.
func (r Run) filesSecret(owners []owner) secret {
	files := secret{object: r.object("v1", "Secret", owners), Immutable: true, Data: r.Files.plain}
	files.Metadata.Name = r.filesName()
	return files
}

func (r Run) service(owners []owner) service {
	return service{r.object("v1", "Service", owners), serviceSpec{
		ClusterIP: "None", PublishNotReadyAddresses: true, Selector: r.labels(), Ports: []servicePort{{"workers", r.Port}},
	}}
}

// Manifests returns the run's objects as YAML, with the Secret's values masked and each file's size in place of its contents.
func (r Run) Manifests() ([]byte, error) {
	hidden, files := r.secret(nil), r.filesSecret(nil)
	hidden.StringData, files.StringData = map[string]string{}, map[string]string{}
	for name := range hidden.Data {
		hidden.StringData[name] = secrets.Mask
	}
	for name, content := range files.Data {
		files.StringData[name] = fmt.Sprintf("[%s bytes]", units.Count(int64(len(content))))
	}
	hidden.Data, files.Data = nil, nil

	out := bytes.NewBufferString("# A run creates the Job first, and names it as the owner of the other three.\n")
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	for _, manifest := range []any{r.job(), hidden, files, r.service(nil)} {
		text, err := json.Marshal(manifest)
		if err != nil {
			return nil, err
		}
		var node yaml.Node
		if err := yaml.Unmarshal(text, &node); err != nil {
			return nil, err
		}
		unflow(&node)
		if err := encoder.Encode(&node); err != nil {
			return nil, err
		}
	}
	err := encoder.Close()
	return out.Bytes(), err
}

// unflow turns JSON's layout into YAML's. Values keep their quotes, since kubectl would read a bare yes as true.
func unflow(node *yaml.Node) {
	node.Style &^= yaml.FlowStyle
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			child.Style = 0
		}
		unflow(child)
	}
}
