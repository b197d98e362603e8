package h2

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2/hpack"
)

func FuzzRequest(f *testing.F) {
	f.Add("GET", "/a?b", "Accept", " a: b\t")
	f.Add("PURGE", "/"+strings.Repeat("p", 126), "Upgrade", "h2c")
	f.Add("PUT", "/", "Cookie", strings.Repeat("c", 300))
	f.Fuzz(func(t *testing.T, method, path, name, value string) {
		if !httpguts.ValidHeaderFieldName(method) || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) || strings.ContainsAny(path, " \r\n") {
			return
		}
		var s Stream
		s.SetRequest([]byte(method+" "+path+" HTTP/1.1\r\nHost: shop.test\r\n"+name+": "+value+"\r\n\r\n"), nil, true)
		want := []hpack.HeaderField{{Name: ":method", Value: method}, {Name: ":scheme", Value: "https"}, {Name: ":authority", Value: "shop.test"}, {Name: ":path", Value: path}}
		own := hpack.HeaderField{Name: strings.ToLower(name), Value: strings.Trim(value, " \t")}
		if !slices.Contains(strings.Fields("host connection proxy-connection keep-alive transfer-encoding upgrade te"), own.Name) || own.Name == "te" && own.Value == "trailers" {
			want = append(want, own)
		}
		got, err := hpack.NewDecoder(0, nil).DecodeFull(s.block)
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("it reads as %v, %v", got, err)
		}
	})
}
