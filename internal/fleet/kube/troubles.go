package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	probeEvery = 2 * time.Second
	// maxTroubles keeps a hundred pods from filling the screen.
	maxTroubles = 10
)

type cause struct{ Reason, Message string }

func (c cause) String() string { return strings.Trim(oneLine(c.Reason+": "+c.Message), ": ") }

// pod is what is read of one. The zero value stands for a pod that does not exist.
type pod struct {
	Metadata metadata
	Status   struct {
		cause
		Phase      string
		Conditions []struct {
			cause
			Type, Status string
		}
		ContainerStatuses []struct {
			State struct {
				Waiting    cause
				Terminated struct {
					cause
					ExitCode int
				}
			}
		}
	}
}

func (p pod) ended() bool { return p.Status.Phase == "Succeeded" || p.Status.Phase == "Failed" }

func (p pod) ending() string {
	if p.Status.Reason != "" {
		return p.Status.String()
	}
	for _, c := range p.Status.ContainerStatuses {
		if end := c.State.Terminated; end.ExitCode != 0 {
			return fmt.Sprintf("exit code %d, %s%s", end.ExitCode, end.cause, remedies[end.Reason])
		}
	}
	return strings.ToLower(p.Status.Phase)
}

const pullRemedy = "; check --image and --image-pull-secret"

var remedies = map[string]string{
	"ErrImagePull": pullRemedy, "ImagePullBackOff": pullRemedy, "InvalidImageName": pullRemedy,
	"Unschedulable": "; check --cpu, --memory, --node-selector, --toleration and --volume, or allow for new nodes with --start-timeout",
	"OOMKilled":     "; raise --memory",
	"StartError":    "; the image must have cachedrill on its PATH",
}

func (j *Job) list(ctx context.Context, resource string, query url.Values, items any) error {
	reply, err := j.cluster.kubectl(ctx, nil, "get", fmt.Sprintf("--raw=/api/v1/namespaces/%s/%s?%s", j.cluster.namespace, resource, query.Encode()))
	if err != nil {
		return err
	}
	return json.Unmarshal(reply, &struct{ Items any }{items})
}

func (j *Job) listPods(ctx context.Context, narrower string) (map[int]pod, error) {
	var pods []pod
	err := j.list(ctx, "pods", url.Values{"labelSelector": {runLabel + "=" + j.name + narrower}}, &pods)
	byIndex := map[int]pod{}
	for _, p := range pods {
		if index, err := strconv.Atoi(p.Metadata.Annotations[indexKey]); err == nil {
			byIndex[index] = p
		}
	}
	return byIndex, err
}

// warnings has the last warning about the Job and about each pod, by name. It is empty if events cannot be read.
func (j *Job) warnings(ctx context.Context) map[string]cause {
	var events []struct {
		cause
		InvolvedObject named
	}
	_ = j.list(ctx, "events", url.Values{"fieldSelector": {"type=Warning"}}, &events) // they only explain
	last := map[string]cause{}
	for _, event := range events {
		// A quick kubelet looks for the Secrets a moment before they are created.
		if !strings.Contains(event.Message, strconv.Quote(j.name)+" not found") {
			last[event.InvolvedObject.Name] = event.cause
		}
	}
	return last
}

// whyWaiting is empty if nothing is known to be wrong.
func (j *Job) whyWaiting(p pod, warnings map[string]cause) string {
	why := warnings[cmp.Or(p.Metadata.Name, j.name)]
	for _, condition := range p.Status.Conditions {
		if condition.Type == "PodScheduled" && condition.Status == "False" {
			why = condition.cause
		}
	}
	for _, c := range p.Status.ContainerStatuses {
		if !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, c.State.Waiting.Reason) {
			why = c.State.Waiting
		}
	}
	// Without the pod's own name, pods with the same trouble share a line.
	return regexp.MustCompile(j.name+`-\d+-[a-z0-9]*`).ReplaceAllString(why.String(), j.name) + remedies[why.Reason]
}

// troubles says which pods have failed, and what is known to hold up others, a line for each reason.
func (j *Job) troubles(ctx context.Context) (lines []string, allStarted bool) {
	pods, err := j.listPods(ctx, "")
	if err != nil {
		return nil, false
	}
	var warnings map[string]cause
	var reasons []string
	indexes := map[string][]int{}
	for index := range j.pods {
		var reason string
		switch p := pods[index]; p.Status.Phase {
		case "Running", "Succeeded":
		case "Failed":
			reason = "failed: " + p.ending()
		default:
			if warnings == nil {
				warnings = j.warnings(ctx)
			}
			if why := j.whyWaiting(p, warnings); why != "" {
				reason = "cannot start: " + why
			}
		}
		indexes[reason] = append(indexes[reason], index)
		if reason != "" && len(indexes[reason]) == 1 {
			reasons = append(reasons, reason)
		}
	}
	for _, reason := range reasons {
		who := fmt.Sprintf("Pod %d", indexes[reason][0])
		if others := len(indexes[reason]) - 1; others > 0 {
			who += fmt.Sprintf(" and %d more", others)
		}
		lines = append(lines, who+" "+reason)
	}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.troubled = lines
	return lines, warnings == nil
}

// Troubles is what was wrong at Watch's last probe.
func (j *Job) Troubles() []string {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return j.troubled
}

// Watch says what keeps pods from starting, each thing once, until all have started.
// The function that it returns ends that, and can probe once more for pods that have failed.
func (j *Job) Watch(say func(string)) (stop func(probeAgain bool)) {
	said := map[string]bool{}
	probe := func(ctx context.Context) bool {
		lines, allStarted := j.troubles(ctx)
		for _, line := range lines {
			if !said[line] && len(said) < maxTroubles {
				said[line] = true
				say(line)
			}
		}
		return allStarted
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(probeEvery):
			}
			if probe(ctx) {
				return
			}
		}
	}()
	return func(probeAgain bool) {
		cancel()
		<-done
		if probeAgain {
			ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
			defer cancel()
			probe(ctx)
		}
	}
}
