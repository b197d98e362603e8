package httptarget

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"io"
	"testing"
	"time"

	"github.com/valyala/fasthttp"
)

// FuzzInflater compares with the standard library, which shares no code with the one in use.
func FuzzInflater(f *testing.F) {
	packed := fasthttp.AppendGzipBytes(nil, []byte(productJSON))
	f.Add(packed, true)
	f.Add(append(bytes.Clone(packed), packed...), true)
	f.Add(append(bytes.Clone(packed), "\r\n"...), true)
	f.Add(packed[10:len(packed)-8], false)
	budget := newMemoryBudget()
	f.Fuzz(func(t *testing.T, packed []byte, isGzip bool) {
		encoding, from, err := "deflate", io.Reader(flate.NewReader(bytes.NewReader(packed))), error(nil)
		if isGzip {
			encoding = "gzip"
			from, err = gzip.NewReader(bytes.NewReader(packed))
		}
		var want []byte
		if err == nil {
			want, err = io.ReadAll(from)
		}
		b := body{budget: budget, text: packed}
		got, gotErr := b.uncompressed([]byte(encoding), time.Time{})
		switch {
		case len(packed) == 0, !isGzip && !isRawDeflate([]byte(encoding), packed):
		case err == nil && gotErr != nil, gotErr == nil && !bytes.Equal(got, want):
			t.Errorf("got %.40q, %v; want %.40q, %v", got, gotErr, want, err)
		}
		b.release()
		if len(budget.unpacking)+len(budget.unpackingLarge) > 0 {
			t.Fatal("it kept its slot")
		}
	})
}
