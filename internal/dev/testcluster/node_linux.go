package testcluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/net/dns/dnsmessage"
)

const nodeName = "stand-in"

// Pod is a pod with one container, which is never restarted.
type Pod struct {
	Name string

	namespace *Namespace
	index     int
	manifest  gjson.Result
	address   netip.Addr
	dir       string
	process   atomic.Pointer[os.Process]
	// deleted gets the grace period.
	deleted chan time.Duration
}

// Running reports whether the pod has a process.
func (p *Pod) Running() bool { return p.process.Load() != nil }

// Kill ends all of the pod's processes without warning, as running out of memory does.
func (p *Pod) Kill() {
	if process := p.process.Load(); process != nil {
		_ = process.Kill() // it may just have ended
	}
}

// Log returns what the pod has printed.
func (p *Pod) Log() []byte {
	text, _ := os.ReadFile(filepath.Join(p.dir, "log")) // there is none before it starts
	return text
}

func (c *Cluster) startNode() {
	kubelet := http.NewServeMux()
	kubelet.HandleFunc("/containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		if pod := c.findPod(func(p *Pod) bool { return p.namespace.Name == r.PathValue("namespace") && p.Name == r.PathValue("pod") }); pod != nil {
			_, _ = w.Write(pod.Log()) // the reader may have left
		}
	})
	port := httptest.NewTLSServer(kubelet).Listener.Addr().(*net.TCPAddr).Port
	_, err := c.call(http.MethodPost, "/api/v1/nodes", object{"metadata": object{"name": nodeName}, "status": object{
		"addresses":       []object{{"type": "InternalIP", "address": "127.0.0.1"}},
		"daemonEndpoints": object{"kubeletEndpoint": object{"Port": port}},
	}})
	must(c.t, err)
	go c.watchPods()
}

// watchPods resumes where it was cut off, since the API server drops a watcher that falls behind.
func (c *Cluster) watchPods() {
	// Without a version, the watch needs a newer etcd than some systems have.
	for version := "0"; ; {
		events, err := c.open(http.MethodGet, "/api/v1/pods?watch=true&resourceVersion="+version, nil)
		if err != nil {
			c.t.Errorf("watching pods: %v", err)
			return
		}
		var event json.RawMessage
		for decoder := json.NewDecoder(events); decoder.Decode(&event) == nil; {
			manifest := gjson.GetBytes(event, "object")
			version = cmp.Or(manifest.Get("metadata.resourceVersion").Str, version)
			c.notice(gjson.GetBytes(event, "type").Str, manifest)
		}
		events.Close()
		time.Sleep(50 * time.Millisecond)
	}
}

func (c *Cluster) findPod(matches func(*Pod) bool) *Pod {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(c.pods, matches); i >= 0 {
		return c.pods[i]
	}
	return nil
}

func (c *Cluster) notice(change string, manifest gjson.Result) {
	meta := manifest.Get("metadata")
	dir := filepath.Join(c.dir, "pods", meta.Get("uid").Str)
	if change == "ERROR" {
		c.t.Errorf("watching pods: %s", manifest.Get("message"))
	} else if change == "ADDED" {
		c.mu.Lock()
		defer c.mu.Unlock()
		pod := &Pod{
			Name: meta.Get("name").Str, namespace: c.namespaces[meta.Get("namespace").Str], manifest: manifest, dir: dir,
			index:   int(meta.Get(`annotations.batch\.kubernetes\.io/job-completion-index`).Int()),
			address: netip.AddrFrom4([4]byte{10, 244, byte(len(c.pods) / 250), byte(len(c.pods)%250 + 1)}),
			deleted: make(chan time.Duration, 1),
		}
		c.pods = append(c.pods, pod)
		go pod.live()
	} else if pod := c.findPod(func(p *Pod) bool { return p.dir == dir }); pod != nil && (change == "DELETED" || meta.Get("deletionTimestamp").Exists()) {
		select {
		case pod.deleted <- time.Duration(meta.Get("deletionGracePeriodSeconds").Int()) * time.Second:
		default:
		}
	}
}

// tell ignores failure, which means that the pod has been deleted meanwhile.
func (p *Pod) tell(method, subresource string, body object) {
	_, _ = p.namespace.cluster.call(method, p.namespace.path("pods/"+p.Name+subresource), body)
}

func (p *Pod) report(phase, state string, details object) {
	spec := p.manifest.Get("spec.containers.0")
	ready := map[bool]string{true: "True", false: "False"}[state == "running"]
	p.tell(http.MethodPatch, "/status", object{"status": object{
		"phase": phase, "hostIP": Host, "podIP": p.address.String(), "podIPs": []object{{"ip": p.address.String()}},
		"conditions":        []object{{"type": "PodScheduled", "status": "True"}, {"type": "Ready", "status": ready}},
		"containerStatuses": []object{{"name": spec.Get("name").Str, "image": spec.Get("image").Str, "ready": state == "running", "state": object{state: details}}},
	}})
}

// live takes the pod from its binding to its removal.
func (p *Pod) live() {
	p.tell(http.MethodPost, "/binding", object{"metadata": object{"name": p.Name}, "target": object{"kind": "Node", "name": nodeName}})
	defer p.tell(http.MethodDelete, "", object{"gracePeriodSeconds": 0})
	container, started := p.awaitContainer()
	if !started {
		p.report("Failed", "terminated", object{"exitCode": 137, "reason": "ContainerStatusUnknown"})
		return
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		p.run(container)
	}()
	grace := <-p.deleted
	if process := p.process.Load(); process != nil {
		_ = process.Signal(syscall.SIGTERM) // it may just have ended
	}
	defer time.AfterFunc(grace, p.Kill).Stop()
	<-ended
}

// awaitContainer tries until the image and every Secret and claim are there, or the pod is deleted.
func (p *Pod) awaitContainer() (*os.Process, bool) {
	for said := ""; ; {
		var err error
		reason := "ContainerCreating"
		if image := p.manifest.Get("spec.containers.0.image").Str; image != p.namespace.cluster.image.Name || p.namespace.trouble[p.index].NoImage {
			reason, err = "ImagePullBackOff", fmt.Errorf("back-off pulling image %q", image)
		} else if process, failure := p.startContainer(); failure != nil {
			err = failure
		} else {
			p.process.Store(process)
			return process, true
		}
		if err.Error() != said {
			said = err.Error()
			p.report("Pending", "waiting", object{"reason": reason, "message": said})
		}
		select {
		case <-p.deleted:
			return nil, false
		case <-time.After(200 * time.Millisecond):
		}
	}
}

func (p *Pod) run(container *os.Process) {
	began := time.Now().Format(time.RFC3339)
	p.report("Running", "running", object{"startedAt": began})
	code := 128
	if state, err := container.Wait(); err == nil {
		code = state.ExitCode()
		if code < 0 {
			code = 128 + int(state.Sys().(syscall.WaitStatus).Signal())
		}
	}
	p.process.Store(nil)
	phase, end := "Succeeded", object{"exitCode": code, "reason": "Completed", "startedAt": began, "finishedAt": time.Now().Format(time.RFC3339)}
	if code != 0 {
		phase, end["reason"] = "Failed", "Error"
		if p.manifest.Get("spec.containers.0.terminationMessagePolicy").Str == "FallbackToLogsOnError" {
			end["message"] = strings.ToValidUTF8(string(lastBytes(p.Log())), "")
		}
	}
	p.report(phase, "terminated", end)
}

// serveNames answers for HOSTNAME.SUBDOMAIN.NAMESPACE.svc.cluster.local, and for nothing else.
func (c *Cluster) serveNames() {
	socket, err := net.ListenPacket("udp", Host+":53")
	must(c.t, err)
	go func() {
		for packet := make([]byte, 1500); ; {
			size, asker, err := socket.ReadFrom(packet)
			if err != nil {
				return
			}
			var query dnsmessage.Message
			if query.Unpack(packet[:size]) != nil || len(query.Questions) != 1 {
				continue
			}
			if reply, err := c.answer(query).Pack(); err == nil {
				_, _ = socket.WriteTo(reply, asker) // it will ask again
			}
		}
	}()
}

func (c *Cluster) answer(query dnsmessage.Message) *dnsmessage.Message {
	question := query.Questions[0]
	reply := &dnsmessage.Message{Header: dnsmessage.Header{ID: query.ID, Response: true, Authoritative: true}, Questions: query.Questions}
	pod := c.findPod(func(p *Pod) bool {
		spec := p.manifest.Get("spec")
		name := spec.Get("hostname").Str + "." + spec.Get("subdomain").Str + "." + p.namespace.Name + ".svc.cluster.local."
		return p.Running() && strings.EqualFold(name, question.Name.String())
	})
	if pod == nil || !pod.hasHeadlessService() {
		reply.RCode = dnsmessage.RCodeNameError
	} else if question.Type == dnsmessage.TypeA {
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
			Body:   &dnsmessage.AResource{A: pod.address.As4()},
		}}
	}
	return reply
}

func (p *Pod) hasHeadlessService() bool {
	service, err := p.namespace.cluster.call(http.MethodGet, p.namespace.path("services/"+p.manifest.Get("spec.subdomain").Str), nil)
	selector, labels := service.Get("spec.selector").Map(), p.manifest.Get("metadata.labels").Map()
	for name, value := range selector {
		if labels[name].Str != value.Str {
			return false
		}
	}
	return err == nil && len(selector) > 0 && service.Get("spec.clusterIP").Str == "None"
}
