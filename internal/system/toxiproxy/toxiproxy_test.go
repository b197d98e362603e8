package toxiproxy

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

func TestAToxiproxyThatHangsIsToBeRestarted(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	defer func(usual time.Duration) { httpClient.Timeout = usual }(httpClient.Timeout)
	httpClient.Timeout = 20 * time.Millisecond
	toxic := control.Toxic{Server: "http://" + silent.Addr().String(), Proxy: "a", Name: "b"}
	if err := (Client{}).Remove(toxic); !strings.Contains(fmt.Sprint(err), "restart it") {
		t.Errorf("got %v", err)
	}
}
