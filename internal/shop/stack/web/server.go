// Package web is the shop's HTTP interface. Its handlers run on either clock.
package web

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	maxHeaderBytes = 8 << 10
	maxBodyBytes   = 64 << 10
	// closeGrace is how long Close waits for handlers that are stuck behind the database.
	closeGrace = 500 * time.Millisecond
)

// Server is a shop's running HTTP service.
type Server struct {
	http     fasthttp.Server
	listener net.Listener
	stopped  chan struct{}

	mu          sync.Mutex
	connections map[net.Conn]struct{}
}

// Serve answers requests on listener until Close, which also closes the listener.
func Serve(handler fasthttp.RequestHandler, listener net.Listener) *Server {
	server := &Server{listener: listener, stopped: make(chan struct{}), connections: map[net.Conn]struct{}{}}
	server.http = fasthttp.Server{
		Handler:               handler,
		ConnState:             server.track,
		ReadBufferSize:        maxHeaderBytes,
		WriteBufferSize:       1 << 10,
		MaxRequestBodySize:    maxBodyBytes,
		MaxIdleWorkerDuration: time.Second,
		NoDefaultServerHeader: true,
		NoDefaultDate:         true,
		// Clients that hang up are routine here, and a log would tear the live view.
		Logger: log.New(io.Discard, "", 0),
	}
	go func() {
		defer close(server.stopped)
		_ = server.http.Serve(retryingListener{listener}) // It ends only when the listener is closed.
	}()
	return server
}

// retryingListener waits out a shortage of files, at which fasthttp would stop serving for good.
type retryingListener struct{ net.Listener }

func (l retryingListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err == nil || errors.Is(err, net.ErrClosed) {
			return conn, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func (s *Server) track(conn net.Conn, state fasthttp.ConnState) {
	if state != fasthttp.StateNew && state != fasthttp.StateClosed {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if state == fasthttp.StateNew {
		s.connections[conn] = struct{}{}
	} else {
		delete(s.connections, conn)
	}
}

// Close hangs up on every client. A graceful shutdown alone would wait for
// connections that were opened ahead of need and never used.
func (s *Server) Close() error {
	err := s.listener.Close()
	<-s.stopped
	s.mu.Lock()
	for conn := range s.connections {
		_ = conn.Close()
	}
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	_ = s.http.ShutdownWithContext(ctx) // Handlers that are left end at the shop's timeout.
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}
