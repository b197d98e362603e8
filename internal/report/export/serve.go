package export

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Server serves a run's Metrics at /metrics.
type Server struct {
	Metrics
	// URL is where to scrape.
	URL  string
	http *http.Server
}

// Serve listens at HOST:PORT. Without a host that is loopback, and port 0 picks a free one.
func Serve(address string) (*Server, error) {
	address, err := listenAddress(address)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose a free port on an address of this machine", err)
	}
	s := &Server{URL: "http://" + listener.Addr().String() + "/metrics"}
	registry, routes := prometheus.NewRegistry(), http.NewServeMux()
	registry.MustRegister(&s.Metrics)
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	s.http = &http.Server{Handler: routes, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	go func() { _ = s.http.Serve(listener) }() // it ends with Close, and the run does not depend on it
	return s, nil
}

// Close stops serving.
func (s *Server) Close() error { return s.http.Close() }

func listenAddress(text string) (string, error) {
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	host, port, err := net.SplitHostPort(text)
	if _, notPort := strconv.ParseUint(port, 10, 16); err != nil || notPort != nil {
		return "", errors.New("this is not an address; write a port such as 9464 for loopback, or HOST:PORT")
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), nil
}
