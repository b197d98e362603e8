package logs

import (
	"bytes"
	"strings"
	"testing"
	"time"
)

// FuzzFile goes all the way: decompressing, recognising, filtering and ordering.
func FuzzFile(f *testing.F) {
	for _, format := range Formats()[1:] {
		f.Add([]byte(fixture(format)), "", "", "")
	}
	f.Add([]byte(gzipped(fixture("combined"))), "1s", "2026-03-01T14:05:04Z", "")
	f.Add([]byte(`{"ts": "01.03.2026 14:05", "request": {"method": "GET", "uri": "/a"}}`), "", "", "02.01.2006 15:04")
	f.Fuzz(func(t *testing.T, text []byte, from, to, timeFormat string) {
		r, err := Open(Config{Log: saved(t, string(text)), From: from, To: to, Reorder: time.Second, Fields: Fields{TimeFormat: timeFormat}}, 1)
		if err != nil {
			if !strings.Contains(err.Error(), "; ") {
				t.Errorf("%v has no remedy", err)
			}
			return
		}
		defer r.Close()
		if entries := drain(r); !inOrder(entries) || len(entries) > 0 && entries[0].At < 0 {
			t.Errorf("it reads as %+v", entries)
		}
	})
}

func FuzzIDPattern(f *testing.F) {
	f.Add("/products/${id}.json?a=b", "/products/k%201.json?c&a=b")
	f.Add("/p?id=${id}", "/p?id=a+b%")
	f.Add(`^/(?:a|(\d+))`, "/a")
	f.Fuzz(func(t *testing.T, text, logged string) {
		p, err := newPattern(text)
		if err != nil || p == nil {
			return
		}
		if id := p.inKey([]byte(logged)); !bytes.Contains([]byte(logged), id) {
			t.Errorf("the key has the id %q", id)
		}
		if id := p.appendID(nil, []byte(logged)); len(id) > len(logged) {
			t.Errorf("the path has the id %q", id)
		}
	})
}
