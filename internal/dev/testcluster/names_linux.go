package testcluster

import (
	"net"
	"net/http"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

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
