package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	beatPath  = "/beat"
	timePath  = "/time"
	copyPath  = "/copy"
	visitPath = "/visit"

	// chunk is about how much of a file goes in one message.
	chunk = 2 << 20
	// largestMessage leaves room for orders that list every written key.
	largestMessage = 128 << 20
	largestVisit   = 4 << 10
)

// refusedError is a pod's final answer, as against a failure to reach it.
type refusedError string

func (e refusedError) Error() string { return string(e) }

func isRefusal(err error) bool { return errors.As(err, new(refusedError)) }

func withPort(address string) string {
	if _, _, err := net.SplitHostPort(address); err == nil {
		return address
	}
	return net.JoinHostPort(strings.Trim(address, "[]"), strconv.Itoa(Port))
}

// serve answers at the pod's address until the returned function is called.
func (n *node) serve(routes *http.ServeMux) (shut func(), err error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", withPort(n.Listen))
	if err != nil {
		return nil, err
	}
	server := &http.Server{
		Handler: routes, TLSConfig: n.trust.serverTLS(), ReadTimeout: n.timing.Abandon, WriteTimeout: n.timing.Abandon,
		ErrorLog:  log.New(io.Discard, "", 0), // a port scan is no news
		Protocols: new(http.Protocols),
	}
	server.Protocols.SetHTTP1(true)
	go func() { _ = server.ServeTLS(listener, "", "") }() // it ends with Close
	return func() {
		// The last replies are still on their way.
		ctx, cancel := context.WithTimeout(context.Background(), 2*n.timing.Beat)
		defer cancel()
		_, _ = server.Shutdown(ctx), server.Close()
	}, nil
}

// forPods serves answer to the pods of this run. An error from it is a refusal.
func forPods[Call, Reply any](t *trust, answer func(Call) (Reply, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.TLS == nil || t.checkPeer(*r.TLS) != nil {
			http.Error(w, "this is for the pods of one run", http.StatusForbidden)
			return
		}
		var call Call
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, largestMessage)).Decode(&call); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		reply, err := answer(call)
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		_ = json.NewEncoder(w).Encode(reply) // the caller asks again
	}
}

// peer calls another pod.
type peer struct {
	url    string
	client *http.Client
}

func (n *node) dial(address string) peer {
	return peer{"https://" + withPort(address), &http.Client{Transport: &http.Transport{TLSClientConfig: n.trust.clientTLS()}}}
}

func (p peer) call(timeout time.Duration, path string, call, reply any) error {
	body, err := json.Marshal(call)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := p.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, largestMessage))
	switch {
	case err != nil:
		return err
	case response.StatusCode == http.StatusConflict:
		return refusedError(bytes.TrimSpace(text))
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("%s: %s", response.Status, bytes.TrimSpace(text))
	}
	return json.Unmarshal(text, reply)
}
