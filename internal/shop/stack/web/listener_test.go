package web

import (
	"errors"
	"net"
	"syscall"
	"testing"
)

type failingListener struct {
	net.Listener
	errs []error
}

func (l *failingListener) Accept() (_ net.Conn, err error) {
	err, l.errs = l.errs[0], l.errs[1:]
	return nil, err
}

func TestRunningOutOfFilesDoesNotEndTheService(t *testing.T) {
	listener := retryingListener{&failingListener{errs: []error{syscall.EMFILE, syscall.EMFILE, nil, net.ErrClosed}}}
	if _, err := listener.Accept(); err != nil {
		t.Errorf("got %v, want the connection after the shortage", err)
	}
	if _, err := listener.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("got %v from a closed listener", err)
	}
}
