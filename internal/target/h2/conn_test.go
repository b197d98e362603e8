package h2

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

func TestRepliesFindTheirStreamsHoweverTheyAreFramed(t *testing.T) {
	script(t, func(p *peer) {
		first, second := p.get(), p.get()
		p.hears("HEADERS 1 end", "HEADERS 3 end")
		p.headers(3, false, ":status=103", "x-cache=early")
		coded := p.encode(":status=200", "x-cache=MISS", "content-length=4, 4", "x-cache= HIT ")
		_ = p.WriteHeaders(http2.HeadersFrameParam{StreamID: 3, BlockFragment: coded[:5], PadLength: 9, Priority: http2.PriorityParam{Weight: 7}})
		_ = p.WriteContinuation(3, false, nil)
		_ = p.WriteContinuation(3, true, coded[5:])
		p.headers(1, false, ":status=404", "x-cache=MISS")
		_ = p.WriteDataPadded(3, false, []byte("ab"), make([]byte, 255))
		_ = p.WriteRawFrame(0xee, 0xff, 3, []byte("of an extension"))
		_ = p.WritePriority(3, http2.PriorityParam{})
		_ = p.WritePing(false, [8]byte([]byte("12345678")))
		_ = p.WritePing(true, [8]byte{})
		p.data(1, true, "none")
		p.data(3, false, "cd")
		second.is("waiting")
		p.headers(3, true, "x-cache=late")
		first.is("404 none")
		second.is("200 abcd")
		p.hears("PING 12345678 ack")
		if got := fmt.Sprintf("%s %s", first.Header.PeekAll("X-Cache"), second.Header.PeekAll("X-Cache")); got != "[MISS] [MISS HIT]" {
			t.Error(got)
		}
	})
}

func TestRequestsAreTranslated(t *testing.T) {
	script(t, func(p *peer) {
		long := strings.Repeat("c", 2*maxFrameBytes)
		c := newCall(t, "GET", 0)
		c.SetRequest([]byte("PURGE //a?b=c HTTP/1.1\r\nCookie: "+long+"\r\nhOST: shop.test:81\r\nProxy-Connection: x\r\nTE: gzip\r\nTE: trailers\r\nX-Empty: \r\nX-Of:  a: b\t\r\n\r\n"), []byte("hi"), true)
		p.start(c)
		p.hears("HEADERS 1", "CONTINUATION 1", "CONTINUATION 1", "DATA 1 2 end")
		fields, err := hpack.NewDecoder(tableBytes, nil).DecodeFull(p.blocks[1])
		var got []string
		for _, f := range fields {
			got = append(got, f.Name+"="+f.Value)
		}
		if !slices.Equal(got, []string{":method=PURGE", ":scheme=https", ":authority=shop.test:81", ":path=//a?b=c", "cookie=" + long, "te=trailers", "x-empty=", "x-of=a: b"}) {
			t.Errorf("%.40q, %v", got, err)
		}
	})
}

func TestANewTableSizeIsAcknowledgedInTheNextRequest(t *testing.T) {
	script(t, func(p *peer) {
		p.get()
		p.get()
		_ = p.WriteSettings(http2.Setting{ID: http2.SettingHeaderTableSize, Val: 100})
		p.hears("HEADERS 1 end", "HEADERS 3 end", "SETTINGS ack")
		p.get()
		p.hears("HEADERS 5 end")
		if p.blocks[1][0] != emptyTable || p.blocks[3][0] == emptyTable || p.blocks[5][0] != emptyTable {
			t.Errorf("%x", p.blocks)
		}
	})
}

func TestRequestsThatWaitShareAWrite(t *testing.T) {
	script(t, func(p *peer) {
		resume, before := p.stopReading(), p.client.writes.Load()
		for range 50 {
			p.get()
		}
		resume()
		if heard, writes := len(p.news()), p.client.writes.Load()-before; heard != 50 || writes != 2 {
			t.Errorf("%d requests in %d writes", heard, writes)
		}
	})
}

func TestAMalformedReplyFailsOnlyItsStream(t *testing.T) {
	only := func(fields ...string) func(*peer) { return func(p *peer) { p.headers(1, true, fields...) } }
	sized := func(length, text string) func(*peer) {
		return func(p *peer) { p.headers(1, false, ":status=200", "content-length="+length); p.data(1, true, text) }
	}
	padded := func(size int) func(*peer) { return only(":status=200", "x="+strings.Repeat("x", size)) }
	const spare = MaxHeaderBytes - len(":status200x") - 2*fieldOverhead
	for name, c := range map[string]struct {
		reply func(*peer)
		want  error
	}{
		"right length":     {sized("2", "ab"), nil},
		"short body":       {sized("3", "ab"), errWrongLength},
		"long body":        {sized("1", "ab"), errWrongLength},
		"no body":          {only(":status=200", "content-length=1"), errWrongLength},
		"length of a 304":  {only(":status=304", "content-length=9999999999"), nil},
		"signed length":    {sized("+2", "ab"), errBadLength},
		"two lengths":      {only(":status=200", "content-length=0", "content-length=1"), errBadLength},
		"no status":        {only("a=b"), errBadStatus},
		"long status":      {only(":status=2000"), errBadStatus},
		"upgrade":          {only(":status=101"), errBadStatus},
		"late status":      {only("a=b", ":status=200"), errBadField},
		"two statuses":     {only(":status=200", ":status=200"), errBadField},
		"request's field":  {only(":status=200", ":path=/"), errBadField},
		"capital":          {only(":status=200", "Age=1"), errBadField},
		"chunks":           {only(":status=200", "transfer-encoding=chunked"), errBadField},
		"HTTP/1.1's field": {only(":status=200", "connection=keep-alive"), nil},
		"line break":       {only(":status=200", "a=b\r\nc: d"), errBadField},
		"only interim":     {only(":status=100"), errBadOrder},
		"body first":       {func(p *peer) { p.data(1, false, "a") }, errBadOrder},
		"open trailers":    {func(p *peer) { p.headers(1, false, ":status=200"); p.headers(1, false, "a=b") }, errBadOrder},
		"trailing status":  {func(p *peer) { p.headers(1, false, ":status=200"); p.headers(1, true, ":status=200") }, errBadOrder},
		"largest headers":  {padded(spare), nil},
		"larger headers":   {padded(spare + 1), ErrHeadersTooLarge},
		"repeated entries": {only(slices.Insert(slices.Repeat([]string{"x=" + strings.Repeat("x", 3000)}, 100), 0, ":status=200")...), ErrHeadersTooLarge},
		"endless interims": {func(p *peer) {
			for range 100 {
				p.headers(1, false, ":status=103", "link="+strings.Repeat("x", 3000))
			}
		}, ErrHeadersTooLarge},
		"empty window update": {func(p *peer) { _ = p.WriteWindowUpdate(1, 0) }, http2.StreamError{StreamID: 1, Code: http2.ErrCodeProtocol}},
	} {
		script(t, func(p *peer) {
			first, second := p.get(), p.get()
			c.reply(p)
			p.answer(3, "fine")
			second.is("200 fine")
			if got := first.outcome(); got == "waiting" || !errors.Is(first.err, c.want) || first.Untouched {
				t.Errorf("%s: %s", name, got)
			}
		})
	}
}

func TestA304HasNoContentWhateverIsSent(t *testing.T) {
	for status, want := range map[string]string{"200": "200 old", "204": "204 ", "304": "304 "} {
		script(t, func(p *peer) {
			c := p.get()
			p.headers(1, false, ":status="+status)
			p.data(1, true, "old")
			if got := c.outcome(); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestAReplyToHEADHasNoBody(t *testing.T) {
	script(t, func(p *peer) {
		right, wrong := p.start(newCall(t, "HEAD", 0)), p.start(newCall(t, "HEAD", 0))
		p.headers(1, false, ":status=200", "content-length=9999999999")
		p.data(1, true, "")
		p.headers(3, false, ":status=200")
		p.data(3, false, "a")
		right.is("200")
		wrong.is("failed", errWrongLength.Error())
		p.hears("HEADERS 1 end", "HEADERS 3 end", "RST_STREAM 3 PROTOCOL_ERROR")
	})
}

func TestABrokenFrameEndsTheConnection(t *testing.T) {
	raw := func(kind http2.FrameType, flags http2.Flags, id uint32, payload string) func(*peer) {
		return func(p *peer) { _ = p.WriteRawFrame(kind, flags, id, []byte(payload)) }
	}
	for i, c := range []struct {
		code string
		send func(*peer)
	}{
		{"PROTOCOL_ERROR", raw(http2.FrameData, 0, 0, "")},
		{"PROTOCOL_ERROR", raw(http2.FrameData, 0, 3, "")},
		{"PROTOCOL_ERROR", raw(http2.FrameHeaders, http2.FlagHeadersEndHeaders, 2, "\x88")},
		{"PROTOCOL_ERROR", raw(http2.FrameData, http2.FlagDataPadded, 1, "\x02a")},
		{"PROTOCOL_ERROR", raw(http2.FrameContinuation, 0, 1, "")},
		{"PROTOCOL_ERROR", raw(http2.FramePushPromise, http2.FlagPushPromiseEndHeaders, 1, "\x00\x00\x00\x02")},
		{"PROTOCOL_ERROR", func(p *peer) { raw(http2.FrameHeaders, 0, 1, "\x88")(p); p.data(1, true, "") }},
		{"FRAME_SIZE_ERROR", raw(http2.FrameHeaders, http2.FlagHeadersPriority, 1, "abc")},
		{"FRAME_SIZE_ERROR", raw(http2.FramePing, 0, 0, "short")},
		{"FRAME_SIZE_ERROR", raw(http2.FrameData, 0, 1, strings.Repeat("x", maxFrameBytes+1))},
		{"COMPRESSION_ERROR", raw(http2.FrameHeaders, http2.FlagHeadersEndHeaders, 1, "\xbe")},
		{"FLOW_CONTROL_ERROR", func(p *peer) { _ = p.WriteWindowUpdate(0, maxWindow) }},
		{"ENHANCE_YOUR_CALM", func(p *peer) { p.headers(1, true, "x="+strings.Repeat("x", 3*MaxHeaderBytes)) }},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			script(t, func(p *peer) {
				sent := p.get()
				c.send(p)
				sent.is("failed")
				p.hears("HEADERS 1 end", "GOAWAY "+c.code, "closed")
				p.get().is("untouched")
			})
		})
	}
}

func TestAGracefulGoAwayComesTwice(t *testing.T) {
	script(t, func(p *peer) {
		kept, freed, begun := p.put(1), p.put(1), p.put(1)
		p.news()
		_ = p.WriteGoAway(maxStreamID, http2.ErrCodeNo, nil)
		freed.is("waiting")
		p.get().is("untouched")
		p.headers(5, false, ":status=100")
		_ = p.WriteGoAway(1, http2.ErrCodeNo, nil)
		freed.is("untouched")
		begun.is("failed")
		p.hears()
		p.answer(1, "done")
		kept.is("200 done")
		p.hears("GOAWAY NO_ERROR", "closed")
	})
}

func TestAGoAwayWithAnErrorIsNamed(t *testing.T) {
	for last, want := range map[uint32][2]string{0: {"failed", "untouched"}, 1: {"failed", "untouched"}, 3: {"failed", "failed"}} {
		script(t, func(p *peer) {
			first, second := p.put(1), p.put(1)
			_ = p.WriteGoAway(last, http2.ErrCodeInternal, []byte("s3cret"))
			p.socket.Close()
			first.is(want[0], "INTERNAL_ERROR")
			second.is(want[1], "INTERNAL_ERROR")
			if strings.Contains(first.outcome(), "s3cret") {
				t.Error(first.outcome())
			}
		})
	}
}

func TestOnlyARefusalBeforeAnyReplyLeavesAStreamUntouched(t *testing.T) {
	script(t, func(p *peer) {
		refused, reset, begun, cut := p.put(1), p.put(1), p.put(1), p.put(1)
		p.news()
		_ = p.WriteRSTStream(1, http2.ErrCodeRefusedStream)
		_ = p.WriteRSTStream(3, http2.ErrCodeCancel)
		p.headers(5, false, ":status=200")
		_ = p.WriteRSTStream(5, http2.ErrCodeRefusedStream)
		p.headers(7, false, ":status=200")
		_ = p.WriteRSTStream(7, http2.ErrCodeNo)
		refused.is("untouched", "REFUSED_STREAM")
		reset.is("failed", "CANCEL")
		begun.is("failed")
		cut.is("failed")
		p.hears()
	})
}

func TestRepliesAreStillReadAfterAWriteFails(t *testing.T) {
	script(t, func(p *peer) {
		answered := p.put(1)
		p.client.broken.Store(true)
		freed := p.put(1)
		p.put(1).is("untouched")
		p.answer(1, "done")
		freed.is("waiting")
		_ = p.WriteGoAway(1, http2.ErrCodeNo, nil)
		answered.is("200 done")
		freed.is("untouched")
	})
}

func TestUploadsKeepToBothWindows(t *testing.T) {
	window := func(size uint32) http2.Setting { return http2.Setting{ID: http2.SettingInitialWindowSize, Val: size} }
	script(t, func(p *peer) {
		upload := p.put(initialWindow + 5)
		p.hears("HEADERS 1", "DATA 1 10")
		_ = p.WriteSettings(window(4))
		_ = p.WriteWindowUpdate(1, 6)
		p.hears("SETTINGS ack")
		_ = p.WriteWindowUpdate(1, 3)
		p.hears("DATA 1 3")
		_ = p.WriteSettings(window(1 << 20))
		p.hears("SETTINGS ack", "DATA 1 16384", "DATA 1 16384", "DATA 1 16384", "DATA 1 16370")
		p.get()
		p.hears("HEADERS 3 end")
		_ = p.WriteWindowUpdate(0, 100)
		p.hears("DATA 1 5 end")
		p.answer(1, "stored")
		upload.is("200 stored")
	}, window(10))
}

func TestAnEarlyReplyEndsAnUpload(t *testing.T) {
	script(t, func(p *peer) {
		upload := p.put(100)
		p.headers(1, true, ":status=413")
		_ = p.WriteRSTStream(1, http2.ErrCodeNo)
		_ = p.WriteWindowUpdate(1, 100)
		upload.is("413")
		p.hears("HEADERS 1", "RST_STREAM 1 CANCEL")
	}, http2.Setting{ID: http2.SettingInitialWindowSize})
}

func TestWindowsAreGivenBackForPaddingAndForCancelledStreams(t *testing.T) {
	script(t, func(p *peer) {
		download := p.get()
		p.headers(1, false, ":status=200")
		sendHalfAWindow := func() {
			for range receiveWindow / 2 / maxFrameBytes {
				_ = p.WriteDataPadded(1, false, make([]byte, maxFrameBytes-100), make([]byte, 99))
			}
		}
		sendHalfAWindow()
		p.hears("HEADERS 1 end", "WINDOW_UPDATE 0 2097152", "WINDOW_UPDATE 1 2097152")
		download.refusal = errors.New("no room")
		sendHalfAWindow()
		download.is("failed: no room")
		p.hears("RST_STREAM 1 CANCEL", "WINDOW_UPDATE 0 2097152")
	})
}

func TestALoweredStreamLimitTurnsRequestsAway(t *testing.T) {
	limit := func(n uint32) http2.Setting { return http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: n} }
	script(t, func(p *peer) {
		first, second := p.get(), p.get()
		p.get().is("untouched")
		_ = p.WriteSettings(limit(1))
		p.answer(1, "a")
		first.is("200 a")
		p.get().is("untouched")
		p.answer(3, "b")
		second.is("200 b")
		p.get().is("waiting")
		p.hears("HEADERS 1 end", "HEADERS 3 end", "SETTINGS ack", "HEADERS 5 end")
	}, limit(2))
}

func TestTheLastStreamIDEndsTheConnection(t *testing.T) {
	script(t, func(p *peer) {
		p.conn.mu.Lock()
		p.conn.nextID = maxStreamID
		p.conn.mu.Unlock()
		last := p.get()
		p.get().is("untouched")
		p.answer(maxStreamID, "last")
		last.is("200 last")
		p.hears("HEADERS 2147483647 end", "GOAWAY NO_ERROR", "closed")
	})
}

func TestEachStreamIsCancelledAtItsOwnDeadline(t *testing.T) {
	script(t, func(p *peer) {
		late, early := p.get(), newCall(t, "GET", 0)
		p.conn.enqueue(&early.Stream, time.Now().Add(time.Second))
		time.Sleep(time.Second - 1)
		early.is("waiting")
		time.Sleep(time.Nanosecond)
		early.is("failed", "timeout")
		_ = p.WritePing(true, [8]byte{})
		next := p.get()
		time.Sleep(timeout - time.Second - 1)
		late.is("waiting")
		time.Sleep(time.Nanosecond)
		late.is("failed", "timeout")
		p.hears("HEADERS 1 end", "HEADERS 3 end", "RST_STREAM 3 CANCEL", "PING", "HEADERS 5 end", "RST_STREAM 1 CANCEL", "PING")

		// The reply that comes too late puts an entry into the table, which the next one names.
		p.headers(1, true, ":status=200", "x-cache=HIT")
		p.headers(5, true, ":status=200", "x-cache=HIT")
		next.is("200")
		if got := fmt.Sprintf("%s", next.Header.PeekAll("x-cache")); got != "[HIT]" || late.Status != 0 {
			t.Error(got, late.Status)
		}
	})
}

func TestAConnectionThatAnswersNoPingAfterATimeoutIsGivenUp(t *testing.T) {
	for _, alive := range []bool{true, false} {
		script(t, func(p *peer) {
			p.get()
			time.Sleep(timeout)
			p.hears("HEADERS 1 end", "RST_STREAM 1 CANCEL", "PING")
			begun := p.get()
			if alive {
				_ = p.WritePing(true, [8]byte{})
			}
			time.Sleep(pingWithin)
			begun.is("waiting")
			p.get().is(map[bool]string{true: "waiting", false: "untouched"}[alive])
		})
	}
}

func TestAServerThatStopsReadingIsGivenUp(t *testing.T) {
	script(t, func(p *peer) {
		_ = p.WriteWindowUpdate(0, 1<<30)
		defer p.stopReading()()
		stuck, behind := p.put(100*batchBytes), p.put(1)
		p.conn.mu.Lock()
		framed := 100*batchBytes - len(stuck.unsent)
		p.conn.mu.Unlock()
		time.Sleep(timeout)
		stuck.is("failed", "timeout")
		behind.is("untouched", "timeout")
		time.Sleep(pingWithin + 2*closeWithin)
		if p.WritePing(false, [8]byte{}) == nil || p.conn.Limit() > 0 || framed > 2*batchBytes {
			t.Errorf("%d bytes were framed, and the limit is %d", framed, p.conn.Limit())
		}
	}, http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 30})
}

func TestSweepPingsFromAServerThatDoesNotRead(t *testing.T) {
	script(t, func(p *peer) {
		defer p.stopReading()()
		waiting := p.get()
		const ping = "\x00\x00\x08\x06\x00\x00\x00\x00\x0012345678"
		_, _ = p.socket.Write([]byte(strings.Repeat(ping, 2*maxBacklog/len(ping))))
		waiting.is("failed", "ENHANCE_YOUR_CALM")
	})
}
