package httptarget

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cachedrill/cachedrill/internal/target"
)

// checkWholeReply fails unless a reply that is read whole is the same to the general parser, and one that is declined stays as it was.
func checkWholeReply(t rapid.TB, text string, headOnly bool) (accepted bool) {
	var whole wholeReply
	buffer := []byte(text)
	if !whole.read(buffer, headOnly) {
		if string(buffer) != text {
			t.Fatalf("%q was declined, and changed to %q", text, buffer)
		}
		return false
	}
	c := connection{reader: bufio.NewReaderSize(strings.NewReader(text), initialHeaderBytes), body: body{budget: &memoryBudget{}}}
	c.body.budget.free.Store(sharedBytes)
	err := c.readHeaders(headOnly)
	if err == nil {
		err = c.readBody(true)
	}
	general := &c.response.Header
	left, _ := io.ReadAll(c.reader)
	if err != nil || len(left) > 0 || general.ConnectionClose() || string(general.Protocol()) != "HTTP/1.1" {
		t.Fatalf("%q was accepted, but has the error %v, leaves %q, or ends its connection", text, err, left)
	}
	if whole.status != general.StatusCode() || !bytes.Equal(whole.body, c.body.text) || !bytes.Equal(whole.encoding, general.ContentEncoding()) {
		t.Fatalf("%q has status %d, encoding %q and body %q", text, whole.status, whole.encoding, whole.body)
	}
	got, want := copyHeaders(&target.Message{Headers: &whole}), copyHeaders(&target.Message{Headers: general})
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%q has the headers %q, not %q", text, got, want)
	}
	want["Content-Type"], want["Content-Length"] = nil, nil // those that are missing must be so to both
	for name := range want {
		for _, asked := range []string{name, strings.ToLower(name), name + "s"} {
			if !slices.EqualFunc(whole.PeekAll(asked), general.PeekAll(asked), bytes.Equal) {
				t.Fatalf("%q has %q for %s, not %q", text, whole.PeekAll(asked), asked, general.PeekAll(asked))
			}
		}
	}
	return true
}

const chunkedHead = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"

var ordinaryReplies = []string{
	productReply,
	"HTTP/1.1 200 OK\r\nServer: nginx\r\nContent-Type: text/html\r\ncontent-length:2 \r\nConnection: Keep-Alive\r\nContent-Encoding: gzip\r\n\r\nab",
	"HTTP/1.1 404\r\nSet-Cookie: a=1\r\nX-Empty:\r\nset-cookie: b=\xc3\xa9\r\nContent-Length: 0\r\n\r\n",
	"HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n",
	"HTTP/1.1 204 \r\n\r\n",
	chunkedHead + "0\r\n\r\n",
	chunkedHead + "2\r\nab\r\n0A\r\n0\r\n\r\n56789\r\nb\r\n0123456789a\r\n0\r\n\r\n",
}

func TestAnOrdinaryReplyIsReadWholeAndNoPartOfIt(t *testing.T) {
	t.Parallel()
	for _, text := range ordinaryReplies {
		if !checkWholeReply(t, text, false) || checkWholeReply(t, text+"\r\n", false) {
			t.Errorf("%q is declined, or accepted with more after it", text)
		}
		for length := range len(text) {
			if checkWholeReply(t, text[:length], false) {
				t.Errorf("%q is accepted", text[:length])
			}
		}
	}
}

func TestSweepWholeRepliesWithOneByteChanged(t *testing.T) {
	t.Parallel()
	for _, text := range ordinaryReplies {
		for at := range len(text) {
			checkWholeReply(t, text[:at]+text[at+1:], false)
			for _, b := range []byte("\x00\t\n\r\x1f ,-01:;Aag\x7f\x80\xa0\xff") {
				checkWholeReply(t, text[:at]+string([]byte{b})+text[at+1:], false)
				checkWholeReply(t, text[:at]+string([]byte{b})+text[at:], false)
			}
		}
	}
}

func drawReply(t *rapid.T) string {
	names := rapid.SampledFrom([]string{"X-Cache", "x-cache", "Vary", "Set-Cookie", "Date", "Age", "ETag", "a", "Server", "Content-Type",
		"CONTENT-ENCODING", "Connection", "Content-Length", "Transfer-Encoding", "Trailer", "Upgrade", "Keep-Alive", "X Y", " X"})
	values := rapid.SampledFrom([]string{" HIT", "MISS", "", " ", " a=1; Path=/ ", " keep-alive", " close", " chunked", " gzip", " 3", "\ta", " é:\""})
	var lines []string
	for range rapid.IntRange(0, 4).Draw(t, "headers") {
		lines = append(lines, names.Draw(t, "name")+":"+values.Draw(t, "value")+"\r\n")
	}
	pieces := rapid.SliceOfN(rapid.StringOfN(rapid.RuneFrom([]rune("0a\r\n")), 1, 40, -1), 0, 3).Draw(t, "pieces")
	content := strings.Join(pieces, "")
	framing := "Content-Length: " + strconv.Itoa(len(content)) + "\r\n"
	if rapid.Bool().Draw(t, "chunked") {
		framing, content = "Transfer-Encoding: chunked\r\n", ""
		for _, piece := range append(pieces, "") {
			content += fmt.Sprintf("%x\r\n%s\r\n", len(piece), piece)
		}
	}
	lines = slices.Insert(lines, rapid.IntRange(0, len(lines)).Draw(t, "place"), framing)
	status := rapid.SampledFrom([]int{http.StatusOK, 404, 503, 204, 304, 101, 103, 999}).Draw(t, "status")
	return fmt.Sprintf("HTTP/1.1 %d Text\r\n%s\r\n%s", status, strings.Join(lines, ""), content)
}

func TestSweepWholeRepliesAgainstTheGeneralParser(t *testing.T) {
	t.Parallel()
	accepted := 0
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			text := drawReply(t)
			if checkWholeReply(t, text, false) {
				accepted++
			}
			head := text[:strings.Index(text, "\r\n\r\n")+4]
			checkWholeReply(t, head, false)
			checkWholeReply(t, head, true)
		}
	})
	if accepted == 0 {
		t.Error("none was read whole")
	}
}

func FuzzWholeReply(f *testing.F) {
	for _, seed := range ordinaryReplies {
		f.Add(seed, false)
	}
	f.Add(chunkedHead, true)
	f.Fuzz(func(t *testing.T, text string, headOnly bool) { checkWholeReply(t, text, headOnly) })
}
