package netprobe

import (
	"net"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"
)

// listenIn hands a listening socket to a shell script, and returns its port.
func listenIn(t *testing.T, script string) string {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	server := exec.CommandContext(t.Context(), "sh", "-c", script)
	server.ExtraFiles = []*os.File{socket}
	err = server.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() }) // it is killed as the test ends
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func TestOnlyAServerThatWorksIsBusy(t *testing.T) {
	working, waiting := FindLocalServers(listenIn(t, "while :; do :; done")), FindLocalServers(listenIn(t, "exec sleep 600"))
	if working == nil || waiting == nil {
		t.Fatalf("found %v and %v", working, waiting)
	}
	for deadline := time.Now().Add(time.Minute); working.Read().CoresBusy < 0.1; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the working server reads %+v", working.Read())
		}
	}
	got := waiting.Read()
	if got.Cores != 1 || got.CoresBusy > 0.05 {
		t.Errorf("the waiting server, with one thread, reads %+v", got)
	}
}
