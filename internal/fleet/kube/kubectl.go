package kube

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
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
