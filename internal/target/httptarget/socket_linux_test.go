//go:build !386

package httptarget

import (
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// socketPair returns a quick socket and the server's end of it.
func socketPair(t *testing.T) (*quickSocket, net.Conn) {
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer listener.Close()
	client := must(newQuickSocket(must(net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)))))
	server := must(listener.Accept())
	t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	return client.(*quickSocket), server
}

func TestATimerLeftFromAnEarlierRequestEndsNoWait(t *testing.T) {
	t.Parallel()
	s, server := socketPair(t)
	first := time.Now()
	deadline := first.Add(timerSlack)
	_, _ = s.SetDeadline(first), s.SetDeadline(deadline)
	_, err := s.Read(make([]byte, 1))
	if !errors.Is(err, os.ErrDeadlineExceeded) || time.Now().Before(deadline) {
		t.Errorf("%v, %s before the deadline", err, time.Until(deadline))
	}

	_, _ = s.SetDeadline(time.Now().Add(time.Minute)), must(io.WriteString(server, "a"))
	n, err := s.Read(make([]byte, 1))
	if n != 1 || err != nil {
		t.Errorf("with time to spare: %d bytes, %v", n, err)
	}
}

func TestASocketHoldsNoBufferOnceItsBytesAreRead(t *testing.T) {
	t.Parallel()
	for _, free := range []int64{aheadBytes, aheadBytes - 1} {
		s, server := socketPair(t)
		var budget memoryBudget
		budget.free.Store(free)
		must(io.WriteString(server, "abc"))
		arrived := string(must(s.peek(&budget)))
		if want := map[bool]string{true: "abc", false: "a"}[free == aheadBytes]; arrived != want {
			t.Errorf("with %d bytes free, %q arrived", free, arrived)
		}
		read := make([]byte, 3)
		must(io.ReadFull(s, read))
		if string(read) != "abc" || budget.free.Load() != free || s.endTurn() {
			t.Errorf("it read %q, and left %d of %d bytes free", read, budget.free.Load(), free)
		}
	}
}

func TestRepliesAroundTheSizeOfTheSocketsBuffer(t *testing.T) {
	t.Parallel()
	for _, size := range []int{0, initialHeaderBytes, aheadBytes - 100, aheadBytes, 3 * aheadBytes} {
		content := string(paddedProduct(size))
		chunks := strings.Repeat("3e8\r\n"+strings.Repeat(" ", 1000)+"\r\n", size/1000) + "35\r\n" + productJSON + "\r\n0\r\n\r\n"
		for _, text := range []string{"HTTP/1.1 200 OK\r\nContent-Length: " + strconv.Itoa(len(content)) + "\r\n\r\n" + content, chunkedHead + chunks} {
			config := productConfig(serveRaw(t, "127.0.0.1:0", saying(text, true)))
			config.Timeout = time.Minute
			client := open(t, config)
			for range 3 {
				reply := get(client, "k1")
				if reply.Fate != results.Answered || string(reply.Value) != "39.50" || client.memory.free.Load() != sharedBytes {
					t.Errorf("%.50q: %+v, and %d bytes free", text, reply, client.memory.free.Load())
				}
			}
			if opened := client.origins[0].opened.Load(); opened != 1 {
				t.Errorf("%.50q took %d connections", text, opened)
			}
		}
	}
}

func TestBytesThatASocketReadBeyondAReplyEndItsConnection(t *testing.T) {
	t.Parallel()
	const head = "HTTP/1.1 204 No Content\r\nPadding: \r\n\r\n"
	// The reader is exactly full, so only the socket knows of the rest.
	first := strings.Replace(head, ": ", ": "+strings.Repeat("x", initialHeaderBytes-len(head)), 1)
	for rest, wantIdle := range map[string]int{"": 1, productReply: 0} {
		config := productConfig(serveRaw(t, "127.0.0.1:0", saying(first+rest, true)))
		config.Timeout = time.Minute
		client := open(t, config)
		reply := get(client, "k1")
		idle := len(client.origins[0].servers[0].pool(loadPool).idle)
		if reply.Status != 204 || idle != wantIdle || client.memory.free.Load() != sharedBytes {
			t.Errorf("with %q after it: %+v, %d idle, %d bytes free", rest, reply, idle, client.memory.free.Load())
		}
	}
}
