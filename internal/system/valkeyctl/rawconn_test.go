package valkeyctl

import (
	"bufio"
	"bytes"
	"slices"
	"strings"
	"testing"
)

// FuzzRawReply reads any bytes, and then the same bytes as an array of strings, both whole and cut short.
func FuzzRawReply(f *testing.F) {
	for _, seed := range []string{"*2\r\n$1\r\na\r\n*1\r\n:5\r\n", "$-1\r\n", "-ERR no\r\n", "$99999999999\r\n"} {
		f.Add([]byte(seed), uint16(9))
	}
	receive := func(reply []byte) ([]string, error) {
		return (&rawConn{replies: bufio.NewReader(bytes.NewReader(reply))}).receive()
	}
	f.Fuzz(func(t *testing.T, text []byte, cut uint16) {
		_, _ = receive(text)
		want := strings.Split(string(text[:min(len(text), maxRawReply-1)]), "$")
		reply := encode(want)
		got, err := receive(reply)
		_, cutErr := receive(reply[:int(cut)%len(reply)])
		if err != nil || !slices.Equal(got, want) || cutErr == nil {
			t.Errorf("it reads as %q, %v; and cut short gives %v", got, err, cutErr)
		}
	})
}
