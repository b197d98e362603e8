package httptarget

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/target"
)

var testPersonas = target.Personas{
	"anna": {Headers: map[string]string{"Cookie": "sid=${env:SESSION}", "x-site": ""}, Private: []string{"${env:PRIVATE}"}},
	"ben":  {MustSee: []target.Test{{Field: target.Field{JSON: "currency"}, Equals: new("EUR")}}, NeverSees: []string{"elsewhere.example"}},
}

func openWithPersonas(t *testing.T, config *target.Config) *Client {
	t.Helper()
	inputs := testInputs()
	inputs.Personas = testPersonas
	inputs.Env = func(name string) (string, error) {
		return map[string]string{"SESSION": "s3", "PRIVATE": "cart-of-anna"}[name], nil
	}
	client, err := New(config, inputs)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func TestPersonasAndQueriesReachTheWire(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, http2 bool) {
		url := serveBoth(t, "127.0.0.1:0", &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(w, "%s|%s|%s", r.RequestURI, r.Header.Get("Cookie"), r.Header.Get("X-Site"))
		})})
		for _, c := range []struct {
			path    string
			request target.Request
			want    string
		}{
			{"/p/${id}", target.Request{ID: []byte("k?"), Persona: 1, Query: []byte("a=1")}, "/p/k%3F?a=1|sid=s3|"},
			{"/p?id=${id}", target.Request{ID: []byte("k&"), Persona: 2, Query: []byte("a=1")}, "/p?id=k%26&a=1|guest|eu"},
			{"/p?", target.Request{Query: []byte("a=1")}, "/p?a=1|guest|eu"},
			{"/p?x=1&", target.Request{Query: []byte("a=1")}, "/p?x=1&a=1|guest|eu"},
			{"/p", target.Request{Path: []byte("/logged?q=why?"), Persona: 1, Query: []byte("a=1")}, "/logged?q=why?&a=1|sid=s3|"},
		} {
			config := &target.Config{URL: url, HTTP2: http2, Headers: map[string]string{"X-Site": "eu"}}
			config.Reads = map[string]target.Read{"page": {Call: target.Call{Path: c.path, Headers: map[string]string{"cookie": "guest"}}}}
			config.SetDefaults()
			if got := string(openWithPersonas(t, config).Inspect(&c.request, &target.Reply{}).Body); got != c.want {
				t.Errorf("%s arrived as %s, want %s", c.path, got, c.want)
			}
		}
	})
}

func leakyPages(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Cache", "HIT")
	switch strings.TrimPrefix(r.URL.Path, "/products/") {
	case "error":
		http.Error(w, "cannot load cart-of-anna", http.StatusInternalServerError)
	case "cookie":
		w.Header()["Set-Cookie"] = []string{"cart=cart-of-anna", "cart=none"}
	case "redirect":
		w.Header().Set("Location", "https://elsewhere.example/")
		w.WriteHeader(http.StatusFound)
	case "packed":
		w.Header().Set("Content-Encoding", "gzip")
		w.WriteHeader(http.StatusNotFound)
		packed := gzip.NewWriter(w)
		defer packed.Close()
		_, _ = io.WriteString(packed, strings.Repeat("cart-of-", 100)+"anna")
	case "garbled":
		w.Header().Set("Content-Encoding", "compress")
		_, _ = io.WriteString(w, "?")
	case "dollars":
		_, _ = io.WriteString(w, `{"currency": "USD"}`)
	}
}

func TestEveryKindOfReplyIsSearched(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, http2 bool) {
		config := productConfig(serveBoth(t, "127.0.0.1:0", &http.Server{Handler: http.HandlerFunc(leakyPages)}))
		config.HTTP2 = http2
		client := openWithPersonas(t, config)
		// The rules that are broken for no persona, anna and ben: 1 is private, 2 must_see and 4 never_sees.
		for page, want := range map[string][3]uint64{
			"error": {1, 0, 1}, "cookie": {1, 0, 1}, "packed": {1, 0, 1}, "redirect": {0, 0, 4}, "dollars": {0, 0, 2}, "garbled": {}, "empty": {},
		} {
			for persona, broken := range want {
				var reply target.Reply
				client.Do(&target.Request{ID: []byte(page), Persona: persona}, &reply)
				s := reply.Search
				if !s.Done || !s.Hit || s.Broken[0] != broken || s.Unreadable != (page == "garbled") || s.InHeader.Any() != (page == "cookie" || page == "redirect") {
					t.Errorf("%s as persona %d: %+v", page, persona, s)
				}
			}
		}
	})
}

func TestAWriteIsSentAsItsPersona(t *testing.T) {
	url := serveBoth(t, "127.0.0.1:0", &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Cookie"))
	})})
	config := &target.Config{URL: url, Writes: map[string]target.Write{"edit": {Call: target.Call{Path: "/p/${id}", Body: "${value}"}}}}
	config.SetDefaults()
	request := &target.Request{Write: true, ID: []byte("k7"), Value: []byte("1"), Persona: 1}
	if got := string(openWithPersonas(t, config).Inspect(request, &target.Reply{}).Body); got != "sid=s3" {
		t.Errorf("the write had the cookie %q", got)
	}
}

func TestBothRepliesOfAFollowedReadAreSearched(t *testing.T) {
	url := serveBoth(t, "127.0.0.1:0", &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, map[string]string{
			"/first": `{"href": "clean", "cart": "cart-of-anna"}`, "/second": `{"href": "cart"}`, "/cart": "cart-of-anna",
			"/linkless": `{"href": "//127.0.0.1/", "cart": "cart-of-anna"}`, "/neither": `{"href": "clean"}`,
		}[r.URL.Path])
	})})
	config := &target.Config{URL: url, Reads: map[string]target.Read{"page": {Call: target.Call{Path: "/${id}"}, Follow: &target.Field{JSON: "href"}}}}
	config.SetDefaults()
	client := openWithPersonas(t, config)
	for id, leaks := range map[string]bool{"first": true, "second": true, "linkless": true, "neither": false} {
		var reply target.Reply
		client.Do(&target.Request{ID: []byte(id), Persona: 2}, &reply)
		if found := reply.Search; !found.Done || found.Viewer != "ben" || found.Broken.Any() != leaks {
			t.Errorf("%s: searched %v as %q, and leaked %v", id, found.Done, found.Viewer, found.Broken.Any())
		}
	}
}
