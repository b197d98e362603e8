package h2

import (
	"bufio"
	"bytes"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"pgregory.net/rapid"
)

// checkDecoding compares what our decoder made of a block with the library's fields.
func checkDecoding(t interface{ Fatalf(string, ...any) }, ours *block, theirs []hpack.HeaderField) {
	var want block
	for _, f := range theirs {
		want.add(field{[]byte(f.Name), []byte(f.Value)})
	}
	if ours.status != want.status || ours.size != want.size || !bytes.Equal(ours.header.text, want.header.text) || !slices.Equal(ours.header.fields, want.header.fields) {
		t.Fatalf("decoded %d and %q from %v", ours.status, ours.header.text, theirs)
	}
}

func TestSweepTheDecoderOverWhatTheLibraryEncodes(t *testing.T) {
	names := rapid.SampledFrom([]string{"age", "date", "x-cache", "x-a", strings.Repeat("n", 300)})
	values := rapid.Custom(func(t *rapid.T) string {
		return strings.Repeat(rapid.SampledFrom([]string{"a", "b", "{~"}).Draw(t, "text"), rapid.SampledFrom([]int{0, 1, 3, 127, 128, 700, 1900, 4100}).Draw(t, "times"))
	})
	rapid.Check(t, func(t *rapid.T) {
		var coded bytes.Buffer
		encoder, ours := hpack.NewEncoder(&coded), decoder{room: tableBytes}
		for range 20 {
			for range rapid.IntRange(-10, 2).Draw(t, "resizes") {
				encoder.SetMaxDynamicTableSize(rapid.Uint32Range(0, tableBytes).Draw(t, "room"))
			}
			coded.Reset()
			fields := make([]hpack.HeaderField, rapid.IntRange(1, 5).Draw(t, "fields"))
			for i := range fields {
				fields[i] = hpack.HeaderField{Name: names.Draw(t, "name"), Value: values.Draw(t, "value"), Sensitive: i == 3}
				_ = encoder.WriteField(fields[i])
			}
			decoded, err := ours.decode(coded.Bytes())
			if err != nil || decoded.err != nil || len(ours.text) > 2*tableBytes {
				t.Fatalf("%v, with %d bytes in the table", err, len(ours.text))
			}
			checkDecoding(t, decoded, fields)
		}
	})
}

// The blocks are parted by a byte of 0xfe, and each is decoded often enough to fill the table.
func FuzzDecoder(f *testing.F) {
	f.Add([]byte("\x88\x76\x84\xaa\x63\x55\xe7\x40\x01a\x01b\xfe\x88\xbe\xbf\x7e\x01c\x00\x01d\x83\x9c\xa3\xbf"))
	f.Add([]byte("\x3f\x09\x40\x01a\x01b\x7e\x02cd\xbe\xfe\x20\x3f\xe1\x1f\x10\x01a\x00"))
	f.Fuzz(func(t *testing.T, blocks []byte) {
		ours, theirs := decoder{room: tableBytes}, hpack.NewDecoder(tableBytes, nil)
		for _, coded := range slices.Repeat(bytes.Split(blocks, []byte{0xfe}), 150) {
			decoded, err := ours.decode(coded)
			fields, theirErr := theirs.DecodeFull(coded)
			// The two differ on where a new size for the table may stand.
			if err != nil && theirErr == nil && slices.ContainsFunc(coded, func(b byte) bool { return b>>5 == 1 }) ||
				theirErr != nil && strings.Contains(theirErr.Error(), "MUST occur") || theirErr != nil && strings.Contains(theirErr.Error(), "overflow") {
				return
			}
			if (err == nil) != (theirErr == nil) {
				t.Fatalf("ours gave %v, and the library's %v", err, theirErr)
			}
			if err != nil {
				return
			}
			checkDecoding(t, decoded, fields)
		}
	})
}

// Whatever a server sends, each request ends exactly once, and one that ends well has the body that it was promised.
func FuzzReader(f *testing.F) {
	var seed bytes.Buffer
	frames := http2.NewFramer(&seed, nil)
	_ = frames.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 9}, http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 2})
	_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: []byte("\x88\x5c"), PadLength: 2})
	_ = frames.WriteContinuation(1, true, []byte("\x012"))
	_ = frames.WriteDataPadded(1, true, []byte("ab"), []byte{0})
	_ = frames.WriteWindowUpdate(5, 70000)
	_ = frames.WritePing(false, [8]byte{})
	f.Add(bytes.Clone(seed.Bytes()))
	_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 3, BlockFragment: []byte("\x88\xbe"), EndHeaders: true})
	_ = frames.WriteRSTStream(3, http2.ErrCodeRefusedStream)
	_ = frames.WriteGoAway(3, http2.ErrCodeInternal, nil)
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, sent []byte) {
		socket, _ := net.Pipe()
		defer socket.Close()
		c := newConn(socket)
		calls := []*call{newCall(t, "GET", 0), newCall(t, "HEAD", 0), newCall(t, "PUT", initialWindow+20)}
		for _, next := range calls {
			next.done = make(chan struct{}, 2)
			c.enqueue(&next.Stream, time.Now().Add(time.Hour))
		}
		r := newReader(c, bufio.NewReaderSize(bytes.NewReader(sent), frameHeaderBytes+maxFrameBytes))
		var err error
		for err == nil {
			c.frameRequests()
			c.out.Reset()
			err = r.readFrame()
		}
		c.end(err)
		for _, ended := range calls {
			if len(ended.done) != 1 || ended.Untouched && (ended.err == nil || ended.Status != 0) || ended.err == nil && ended.Status < 200 {
				t.Fatalf("ended %d times, as %+v", len(ended.done), ended)
			}
			length, _ := contentLength(&ended.Header)
			if ended.err == nil && ended.Status == 200 && !ended.isHead && length >= 0 && length != int64(len(ended.text)) {
				t.Fatalf("%d bytes passed for %d", len(ended.text), length)
			}
		}
		if len(c.open)+len(c.uploading)+len(c.queued) > 0 {
			t.Fatalf("streams are left: %v, %v and %v", c.open, c.uploading, c.queued)
		}
	})
}
