package testcluster

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// The network is the test's own, so no port is taken.
const (
	apiURL  = "https://127.0.0.1:6443"
	etcdURL = "http://127.0.0.1:2379"
)

// Image is the only image that a pod can have. Program is the one file in it, and its entry point.
type Image struct{ Name, Program string }

// Cluster is a control plane and one node.
type Cluster struct {
	t          *testing.T
	dir, token string
	image      Image
	client     *http.Client

	mu         sync.Mutex
	namespaces map[string]*Namespace
	pods       []*Pod
}

// Start returns once the API server is ready. Call it after Isolate has returned true.
func Start(t *testing.T, image Image) *Cluster {
	t.Helper()
	if os.Getenv(isolatedMark) == "" {
		t.Fatal("call Isolate first")
	}
	for _, program := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kubectl"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Fatalf("%s is not installed; run `. scripts/tools.sh; need_tools etcd kubernetes kubectl`", program)
		}
	}
	// Isolate removes the folder, once nothing can write to it.
	dir, err := os.MkdirTemp("", "cluster")
	must(t, err)
	c := &Cluster{t: t, dir: dir, token: rand.Text(), image: image, namespaces: map[string]*Namespace{}}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	encoded, err := x509.MarshalECPrivateKey(key)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "accounts.key"), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded}), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "tokens.csv"), []byte(c.token+",admin,admin,system:masters\n"), 0o600))

	c.serve("etcd", "--data-dir=etcd", "--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL, "--listen-peer-urls=http://127.0.0.1:2380")
	c.serve("kube-apiserver", "--etcd-servers="+etcdURL, "--cert-dir=.", "--bind-address=127.0.0.1", "--advertise-address="+Host,
		"--authorization-mode=RBAC", "--token-auth-file=tokens.csv", "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
		"--service-account-issuer="+apiURL, "--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key",
		"--service-cluster-ip-range=10.96.0.0/24", "--kubelet-preferred-address-types=InternalIP")
	c.await("kube-apiserver", func() bool {
		authority, _ := os.ReadFile(filepath.Join(dir, "apiserver.crt")) // not there at first
		trusted := x509.NewCertPool()
		trusted.AppendCertsFromPEM(authority)
		c.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}, ForceAttemptHTTP2: true}}
		_, err := c.call(http.MethodGet, "/readyz", nil)
		return err == nil
	})
	c.serve("kube-controller-manager", "--kubeconfig="+c.kubeconfig("admin", c.token, "default"), "--leader-elect=false", "--secure-port=0",
		"--controllers=job,garbagecollector,ttl-after-finished,serviceaccount", "--kube-api-qps=200", "--kube-api-burst=200")
	c.serveNames()
	c.startNode()
	return c
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve starts a program that lasts as long as the test's process.
func (c *Cluster) serve(program string, args ...string) {
	log, err := os.Create(filepath.Join(c.dir, program+".log"))
	must(c.t, err)
	defer log.Close()
	server := exec.Command(program, args...)
	server.Dir, server.Stdout, server.Stderr = c.dir, log, log
	must(c.t, server.Start())
}

func (c *Cluster) await(program string, ready func() bool) {
	if !Eventually(time.Minute, ready) {
		log, _ := os.ReadFile(filepath.Join(c.dir, program+".log")) // a log that cannot be read says nothing
		c.t.Fatalf("%s did not become ready:\n%s", program, lastBytes(log))
	}
}

func lastBytes(log []byte) []byte { return log[max(0, len(log)-2048):] }

// Eventually reports whether the condition came to hold in time.
func Eventually(limit time.Duration, condition func() bool) bool {
	for deadline := time.Now().Add(limit); !condition(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (c *Cluster) kubeconfig(name, token, namespace string) string {
	path := filepath.Join(c.dir, name+".kubeconfig")
	text := fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: test
clusters: [{name: test, cluster: {server: %q, certificate-authority: apiserver.crt}}]
users: [{name: test, user: {token: %q}}]
contexts: [{name: test, context: {cluster: test, user: test, namespace: %q}}]
`, apiURL, token, namespace)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		c.t.Error(err)
	}
	return path
}

// object is JSON for the API server.
type object = map[string]any

func (c *Cluster) open(method, path string, body object) (io.ReadCloser, error) {
	var text []byte
	if body != nil {
		text, _ = json.Marshal(body) // only plain values are passed
	}
	request, err := http.NewRequest(method, apiURL+path, bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	reply, err := c.client.Do(request)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode >= http.StatusMultipleChoices {
		defer reply.Body.Close()
		reason, _ := io.ReadAll(reply.Body) // the status says enough
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, reply.Status, strings.TrimSpace(gjson.GetBytes(reason, "message").Str))
	}
	return reply.Body, nil
}

// call makes a request as the administrator.
func (c *Cluster) call(method, path string, body object) (gjson.Result, error) {
	reply, err := c.open(method, path, body)
	if err != nil {
		return gjson.Result{}, err
	}
	defer reply.Close()
	text, err := io.ReadAll(reply)
	return gjson.ParseBytes(text), err
}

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
