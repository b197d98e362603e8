package testcluster

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// Trouble is what the node does wrong for one pod.
type Trouble struct {
	// NoImage leaves the pod waiting for its image for ever.
	NoImage bool
	// Ahead moves the pod's monotonic clock. Linux cannot give a process a wall clock of its own.
	Ahead time.Duration
	// Args are added to the pod's own.
	Args []string
}

// Namespace enforces the "restricted" Pod Security level.
type Namespace struct {
	Name string

	t       *testing.T
	cluster *Cluster
	trouble map[int]Trouble
}

// Namespace creates a namespace. trouble goes by a pod's index in its Job.
func (c *Cluster) Namespace(t *testing.T, name string, trouble map[int]Trouble) *Namespace {
	t.Helper()
	n := &Namespace{Name: name, t: t, cluster: c, trouble: trouble}
	c.mu.Lock()
	c.namespaces[name] = n
	c.mu.Unlock()
	_, err := c.call(http.MethodPost, "/api/v1/namespaces", object{"metadata": object{"name": name, "labels": object{"pod-security.kubernetes.io/enforce": "restricted"}}})
	must(t, err)
	// No pod is admitted before the controller has made this.
	c.await("kube-controller-manager", func() bool {
		_, err := c.call(http.MethodGet, n.path("serviceaccounts/default"), nil)
		return err == nil
	})
	t.Cleanup(func() {
		if t.Failed() {
			for _, pod := range n.Pods() {
				t.Logf("pod %s:\n%s", pod.Name, lastBytes(pod.Log()))
			}
		}
	})
	return n
}

func (n *Namespace) path(resource string) string {
	return "/api/v1/namespaces/" + n.Name + "/" + resource
}

// Kubectl runs kubectl as the administrator, and returns what it printed.
func (n *Namespace) Kubectl(args ...string) string {
	n.t.Helper()
	dir := n.cluster.dir
	output, err := exec.Command("kubectl", append([]string{
		"--kubeconfig", filepath.Join(dir, "admin.kubeconfig"), "--cache-dir", filepath.Join(dir, "cache"), "--namespace", n.Name,
	}, args...)...).CombinedOutput()
	if err != nil {
		n.t.Fatalf("kubectl %v: %v\n%s", args, err, output)
	}
	return string(output)
}

// Kubeconfig returns the path of a file that logs in as a service account.
func (n *Namespace) Kubeconfig(account string) string {
	n.t.Helper()
	granted, err := n.cluster.call(http.MethodPost, n.path("serviceaccounts/"+account+"/token"), object{"spec": object{}})
	must(n.t, err)
	return n.cluster.kubeconfig(n.Name+"."+account, granted.Get("status.token").Str, n.Name)
}

// Claim creates a PersistentVolumeClaim, and returns the folder that backs it.
func (n *Namespace) Claim(name string) string {
	n.t.Helper()
	_, err := n.cluster.call(http.MethodPost, n.path("persistentvolumeclaims"), object{
		"metadata": object{"name": name},
		"spec":     object{"accessModes": []string{"ReadOnlyMany"}, "resources": object{"requests": object{"storage": "1Gi"}}},
	})
	must(n.t, err)
	must(n.t, os.MkdirAll(n.claimFolder(name), 0o755))
	return n.claimFolder(name)
}

func (n *Namespace) claimFolder(name string) string {
	return filepath.Join(n.cluster.dir, "claims", n.Name, name)
}

// Objects returns the JSON of all that a Job may bring with it, by names such as "pods/x".
func (n *Namespace) Objects() map[string]gjson.Result {
	n.t.Helper()
	found := map[string]gjson.Result{}
	for _, path := range []string{n.path("pods"), n.path("secrets"), n.path("configmaps"), n.path("services"), "/apis/batch/v1/namespaces/" + n.Name + "/jobs"} {
		list, err := n.cluster.call(http.MethodGet, path, nil)
		must(n.t, err)
		for _, item := range list.Get("items").Array() {
			found[filepath.Base(path)+"/"+item.Get("metadata.name").Str] = item
		}
	}
	return found
}

// Pods returns every pod that the namespace has ever had.
func (n *Namespace) Pods() []*Pod {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	var own []*Pod
	for _, pod := range n.cluster.pods {
		if pod.namespace == n {
			own = append(own, pod)
		}
	}
	return own
}

// Pod returns the first pod that had an index in its Job.
func (n *Namespace) Pod(index int) *Pod {
	n.t.Helper()
	for _, pod := range n.Pods() {
		if pod.index == index {
			return pod
		}
	}
	n.t.Fatalf("there has been no pod %d", index)
	return nil
}
