package memcachedctl

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/dev/testservers"
)

func controlOf(t *testing.T, address string) *Control {
	s, err := parseURL("memcached://" + address)
	if err != nil {
		t.Fatal(err)
	}
	c := newControl(s)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func TestAnEntryInItsLastSecondIsToldFromOneWithoutAnEnd(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	process, err := testservers.StartMemcached(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = process.Close() })
	c := controlOf(t, process.Addr())
	err = c.read(func(conn *conn) error {
		_, err := conn.pipeline([]string{"ms brief 1 T2\r\nx", "ms lasting 1\r\nx"})
		return err
	})
	for gone := false; err == nil && !gone; time.Sleep(100 * time.Millisecond) {
		var ends []time.Duration
		ends, _, err = c.Expiries([]string{"brief", "lasting"})
		if err != nil || ends[0] == clock.Forever || ends[1] != clock.Forever {
			t.Fatalf("they end at %d, %v", ends, err)
		}
		gone = ends[0] == 0
	}
	requests, countErr := c.Requests(0)
	if requests != 2 || err != nil || countErr != nil {
		t.Errorf("%d requests are counted, want the two that stored; %v, %v", requests, err, countErr)
	}
}

// serveTwins answers as so many servers in turn, all with one pid and one start.
func serveTwins(t *testing.T, count int) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for n := 0; ; n++ {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			for lines := bufio.NewScanner(socket); lines.Scan(); {
				reply := fmt.Sprintf("STAT pid 1\r\nSTAT limit_maxbytes 1\r\nSTAT total_connections %d\r\nEND\r\n", 1+n/count)
				if lines.Text() == "version" {
					reply = "VERSION 1.6.18\r\n"
				}
				_, _ = socket.Write([]byte(reply))
			}
			_ = socket.Close()
		}
	}()
	return listener.Addr().String()
}

func TestABalancerOverServersThatStartedTogetherIsFound(t *testing.T) {
	for count := 1; count <= 3; count++ {
		err := controlOf(t, serveTwins(t, count)).Reach()
		if strings.Contains(fmt.Sprint(err), "list the servers") != (count > 1) || (err == nil) != (count == 1) {
			t.Errorf("%d servers: %v", count, err)
		}
	}
}

// deafSocket takes any command.
type deafSocket struct{ net.Conn }

func (deafSocket) Write(data []byte) (int, error) { return len(data), nil }

func hearing(text string) *conn {
	return &conn{socket: deafSocket{}, replies: bufio.NewReader(strings.NewReader(text))}
}

func FuzzReplies(f *testing.F) {
	for _, seed := range []string{"STAT pid 1\r\nSTAT a b c\r\nEND\r\n", "VA 2 t-1 c7 X W\r\nab\r\nHD\r\n", "EN\r\n", "OK\r\nkey=a%20b exp=-1\nEND\r\n", "SERVER_ERROR busy\r\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, err := hearing(text).stats("stats")
		if err == nil && !strings.Contains(text, "END") {
			t.Error("stats without an end are taken")
		}
		content, _ := hearing(text).peek("k", map[string]int64{})
		if content.Found && !strings.Contains(text, "\n"+content.Texts[0]+endLine) {
			t.Errorf("the entry reads as %q", content.Texts)
		}
		if strings.Contains(text, "BUSY") || strings.Contains(text, "locked") {
			return // it would wait
		}
		all, err := hearing(text).dump(func(string) bool { return true })
		if all != (err == nil) || all && !strings.Contains(text, "END") {
			t.Errorf("the listing is complete: %t, %v", all, err)
		}
	})
}

// FuzzKeysAndValues sends a key, and reads it and its value as the protocol says that a server writes them.
func FuzzKeysAndValues(f *testing.F) {
	f.Add("product:1", "END\r\n", uint16(60))
	f.Add("a+b c\r\nflush_all", "", uint16(1))
	f.Fuzz(func(t *testing.T, key, value string, seconds uint16) {
		command, err := metaCommand("md", key)
		if err != nil || strings.HasPrefix(key, markerPrefix) || len(value) > maxPeekedBytes {
			return
		}
		words := strings.Split(command, " ")
		sent := []byte(words[1])
		if len(words) > 2 {
			sent, _ = base64.StdEncoding.DecodeString(words[1])
		}
		if string(sent) != key || len(words[1]) > maxKey || strings.ContainsAny(command, "\r\n\x00") {
			t.Errorf("it is sent as %q", command)
		}
		var listed []string
		_, err = hearing("key=" + url.PathEscape(key) + " exp=-1\nEND\r\n").dump(func(key string) bool { listed = append(listed, key); return true })
		if err != nil || !slices.Equal(listed, []string{key}) {
			t.Errorf("it is listed as %q, %v", listed, err)
		}
		content, err := hearing(fmt.Sprintf("VA %d t%d c1\r\n%s\r\n", len(value), seconds, value)).peek(key, map[string]int64{})
		if err != nil || !slices.Equal(content.Texts, []string{value}) || content.TTL != time.Duration(seconds)*time.Second {
			t.Errorf("it reads as %+v, %v", content, err)
		}
	})
}

func FuzzURL(f *testing.F) {
	f.Add("p@ss,/#?", "[::1]:11212")
	f.Add("s3cret", "a:1,b:2")
	f.Fuzz(func(t *testing.T, password, rest string) {
		s, err := parseURL("memcached://" + url.UserPassword("drill", password).String() + "@" + rest)
		if err == nil && (s.host == "" || s.password != password && !strings.Contains(rest, "@")) {
			t.Errorf("it reads as %+v", s)
		}
		_, err = parseURL("memcached://drill:s3cret" + password + "@" + rest)
		if strings.Contains(fmt.Sprint(err), "s3cret") {
			t.Errorf("the password is shown: %v", err)
		}
	})
}
