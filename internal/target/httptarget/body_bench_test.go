package httptarget

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/target"
)

// shopPage has 57 KB, with its price at the end. Its bytes 4 to 7 mean nothing, like those of a gzip header.
func shopPage() []byte {
	random := rand.New(rand.NewPCG(1, 1))
	page := []byte(`<!--0000--><!doctype html><html><head><meta charset="utf-8"><title>Shop</title></head><body><ul>`)
	for len(page) < 57_000 {
		page = fmt.Appendf(page, `<li class="card"><a href="/p/%d"><img src="/i/%x.jpg" alt=""></a><span class="name">Part %d</span>, in stock and sent today</li>`,
			random.IntN(100_000), random.Uint64(), random.IntN(1000))
	}
	return append(page, `</ul><span class="price">1250</span></body></html>`...)
}

// BenchmarkBody leaves out the network. Pages are the same, all new, or all new and read without the table.
func BenchmarkBody(b *testing.B) {
	literal := target.Field{Regex: `class="price">(\d+)`}
	for _, c := range []struct {
		name, encoding string
		value          target.Field
	}{
		{"literal", "", literal}, {"any-case", "", target.Field{Regex: `(?i)class="price">(\d+)`}}, {"css", "", target.Field{CSS: ".price"}}, {"gzip", "gzip", literal},
	} {
		for _, pages := range []string{"same", "new", "no-table"} {
			b.Run(c.name+"/"+pages, func(b *testing.B) {
				config := productConfig("http://shop.test")
				config.Reads["product"] = target.Read{Call: target.Call{Path: "/"}, Value: &c.value}
				client, text, encoding := open(b, config), shopPage(), []byte(c.encoding)
				if c.encoding != "" {
					text = gzipped(string(text))
				}
				if pages == "no-table" {
					client.memory.bodies = nil
				}
				a := &attempt{request: &target.Request{}, memory: client.memory, deadline: time.Now().Add(time.Hour)}
				content, headers := &body{budget: client.memory}, target.Raw{Header: http.Header{}}.Message().Headers
				var m target.Message
				var reply target.Reply
				var sent rendered
				b.ReportAllocs()
				for nonce := uint32(0); b.Loop(); nonce++ {
					if pages != "same" {
						binary.LittleEndian.PutUint32(text[4:], nonce)
					}
					m = target.Message{Status: http.StatusOK, Headers: headers}
					reply.Reset()
					content.borrow(text)
					client.reads[0].conclude(&m, content, encoding, &sent, a, &reply, nil)
					content.release()
				}
				if !bytes.Equal(reply.Value, []byte("1250")) {
					b.Errorf("%+v", reply)
				}
			})
		}
	}
}
