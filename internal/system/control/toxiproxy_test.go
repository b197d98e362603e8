package control

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"
)

func TestAToxiproxyThatHangsIsToBeRestarted(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	defer func(usual time.Duration) { toxiproxyClient.Timeout = usual }(toxiproxyClient.Timeout)
	toxiproxyClient.Timeout = 20 * time.Millisecond
	undo := Undo{RemoveToxic: &Toxic{Server: "http://" + silent.Addr().String(), Proxy: "a", Name: "b"}}
	if err := undo.Apply(System{}); !strings.Contains(fmt.Sprint(err), "restart it") {
		t.Errorf("got %v", err)
	}
}
