package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"time"
	"unicode"
)

// callLimit bounds each kubectl. Its own --request-timeout would switch off the configuration that it finds inside a pod.
const callLimit = time.Minute

// Cluster is one cluster, as kubectl reaches it.
type Cluster struct {
	program, context, namespace string
}

// Open finds kubectl, and checks the rights whose lack would show only once pods are running. It creates nothing.
func Open(ctx context.Context, s Settings) (*Cluster, error) {
	program, err := exec.LookPath("kubectl")
	if err != nil {
		return nil, errors.New("--workers needs kubectl; install it and put it on PATH, or see the manifests with --dry-run")
	}
	c := &Cluster{program, s.Context, s.Namespace}
	if c.context == "" {
		// The user may switch to another cluster during the run. Inside a pod there is no context.
		if current, err := c.kubectl(ctx, nil, "config", "current-context"); err == nil {
			c.context = strings.TrimSpace(string(current))
		}
	}
	for _, right := range [][]string{{"create", "pods", "--subresource=proxy"}, {"list", "pods"}, {"delete", "jobs.batch"}} {
		answer, err := c.kubectl(ctx, nil, append([]string{"auth", "can-i"}, right...)...)
		if bytes.HasPrefix(answer, []byte("no")) {
			what := strings.Replace(strings.Join(right, " "), " --subresource=", "/", 1)
			return nil, fmt.Errorf("you are forbidden to %s in this namespace; %s", what, grantRemedy)
		}
		if err != nil {
			return nil, fmt.Errorf("the cluster cannot be reached: %w; check --context, and that \"kubectl get pods\" works", err)
		}
	}
	return c, nil
}

const grantRemedy = "check --namespace, or ask for the Role in docs/kubernetes/rbac.yaml"

// kubectl takes anything secret as input, never as an argument.
func (c *Cluster) kubectl(ctx context.Context, input []byte, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	if c.context != "" {
		args = append(args, "--context="+c.context)
	}
	if c.namespace != "" {
		args = append(args, "--namespace="+c.namespace)
	}
	var complaint bytes.Buffer
	command := exec.CommandContext(ctx, c.program, args...)
	command.Stdin, command.Stderr = bytes.NewReader(input), &complaint
	command.WaitDelay = time.Second // a credential plugin may hold the pipes open
	output, err := command.Output()
	switch {
	case err == nil:
		return output, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("kubectl gave no answer: %w", ctx.Err())
	}
	return output, errors.New(cmp.Or(oneLine(withoutLog(complaint.String())), "kubectl: "+err.Error()))
}

// withoutLog drops the lines, such as "E0131 10:00:00.1 42 memcache.go:265] ...", in which kubectl logs each retry.
func withoutLog(complaint string) string {
	var kept strings.Builder
	for line := range strings.Lines(complaint) {
		if len(line) < 6 || !strings.ContainsAny(line[:1], "IWE") || strings.Trim(line[1:5], "0123456789") != "" {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

// oneLine makes text from a cluster fit for a terminal. It does not shorten, which could leave part of a secret unmasked.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}

// ErrEnded is wrapped by Call when the pod will never answer again.
var ErrEnded = errors.New("has ended")

// Job is a run that was started on a cluster.
type Job struct {
	cluster    Cluster
	name       string
	pods, port int

	mutex sync.Mutex
	// names has the pods that were seen running, by index.
	names map[int]string
	// troubled is what Watch last saw.
	troubled []string
}

// Start creates the Job, and then what it owns, for which its pods wait. After an error nothing is left.
func (c *Cluster) Start(ctx context.Context, r Run) (*Job, error) {
	j := &Job{cluster: *c, name: r.Name, pods: r.Pods, port: r.Port, names: map[int]string{}}
	reply, err := j.create(ctx, "Job", r.job(), "json")
	if err != nil {
		_ = j.Delete() // it may exist all the same; without its Secret it never starts, and its deadline removes it
		return nil, err
	}
	if err := j.createOwned(ctx, r, reply); err != nil {
		return nil, errors.Join(err, j.Delete())
	}
	return j, nil
}

func (j *Job) createOwned(ctx context.Context, r Run, reply []byte) error {
	var created job
	if err := json.Unmarshal(reply, &created); err != nil {
		return fmt.Errorf("kubectl did not print the Job that it created: %w", err)
	}
	if created.Spec.BackoffLimitPerIndex == nil {
		return errors.New("this cluster lacks backoffLimitPerIndex, and would restart a lost worker into the run; use Kubernetes 1.29 or later")
	}
	j.cluster.namespace = created.Metadata.Namespace
	owners := []owner{{created.APIVersion, created.Kind, j.name, created.Metadata.UID}}
	// The Secret with the spec is last, so that no pod starts unless all is there.
	if _, err := j.create(ctx, "Service", r.service(owners), "name"); err != nil {
		return err
	}
	if _, err := j.create(ctx, "Secret", r.filesSecret(owners), "name"); err != nil {
		return err
	}
	_, err := j.create(ctx, "Secret", r.secret(owners), "name")
	return err
}

// create never uses apply, which would copy a Secret into an annotation.
func (j *Job) create(ctx context.Context, kind string, manifest any, output string) ([]byte, error) {
	text, err := json.Marshal(manifest)
	if err != nil {
		return nil, err
	}
	reply, err := j.cluster.kubectl(ctx, text, "create", "--filename=-", "--output="+output)
	switch {
	case err == nil:
		return reply, nil
	case strings.Contains(err.Error(), "cannot create resource"):
		err = fmt.Errorf("%w; %s", err, grantRemedy)
	}
	return nil, fmt.Errorf("the %s cannot be created: %w", kind, err)
}

// String says which Job this is, and where.
func (j *Job) String() string {
	text := fmt.Sprintf("Job %s in namespace %s", j.name, j.cluster.namespace)
	if j.cluster.context != "" {
		text += " of " + j.cluster.context
	}
	return text
}

// Delete has Kubernetes remove the Job and all that it owns. A pod that still runs gets its grace period.
func (j *Job) Delete() (err error) {
	// A kuberc can make kubectl ask first, and without an answer it deletes nothing and succeeds.
	const noQuestion = "--interactive=false"
	args := []string{"delete", "jobs.batch", j.name, "--cascade=background", "--wait=false", "--ignore-not-found", noQuestion}
	for range 3 { // Ctrl-C at a terminal also reaches kubectl
		_, err = j.cluster.kubectl(context.Background(), nil, args...)
		if err != nil && strings.Contains(err.Error(), "unknown flag: --interactive") { // before kubectl 1.29
			_, err = j.cluster.kubectl(context.Background(), nil, args[:len(args)-1]...)
		}
		if err == nil {
			return nil
		}
		if errors.Is(err, context.DeadlineExceeded) {
			break
		}
	}
	return fmt.Errorf("%s could not be deleted: %w; Kubernetes removes it %.0f minutes after it ends", j, err, keptFor.Minutes())
}

// Call posts body to a pod over HTTPS, through the API server's proxy. An error says why the pod is not running, if that is known.
func (j *Job) Call(ctx context.Context, index int, path string, body []byte) ([]byte, error) {
	j.mutex.Lock()
	name := j.names[index]
	j.mutex.Unlock()
	if name == "" {
		var err error
		name, err = j.find(ctx, index, false)
		if err != nil {
			return nil, err
		}
		j.mutex.Lock()
		j.names[index] = name
		j.mutex.Unlock()
	}
	address := fmt.Sprintf("/api/v1/namespaces/%s/pods/https:%s:%d/proxy%s", j.cluster.namespace, name, j.port, path)
	reply, err := j.cluster.kubectl(ctx, body, "create", "--raw="+address, "--filename=-")
	if err == nil {
		return reply, nil
	}
	if _, why := j.find(ctx, index, true); errors.Is(why, ErrEnded) {
		return nil, why
	}
	return nil, err
}

// find returns the name of a running pod, or why there is none.
func (j *Job) find(ctx context.Context, index int, seenBefore bool) (string, error) {
	pods, err := j.listPods(ctx, fmt.Sprintf(",%s=%d", indexKey, index))
	p, exists := pods[index]
	switch {
	case err != nil:
		return "", err
	case !exists && seenBefore:
		return "", fmt.Errorf("pod %d %w: it was deleted", index, ErrEnded)
	case p.ended():
		return "", fmt.Errorf("pod %d %w: %s", index, ErrEnded, p.ending())
	case p.Status.Phase == "Running":
		return p.Metadata.Name, nil
	}
	why := j.whyWaiting(p, j.warnings(ctx))
	if why == "" {
		return "", fmt.Errorf("pod %d has not started", index)
	}
	return "", fmt.Errorf("pod %d has not started: %s", index, why)
}
