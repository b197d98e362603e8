package target

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/cachedrill/cachedrill/results"
)

func TestALoggedPathGoesAsItStands(t *testing.T) {
	seen := make(chan string, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen <- fmt.Sprint(r.Method, " ", r.RequestURI, " ", r.Header.Get("X-Team"), " ", r.ContentLength)
		w.Header().Set("Price", "5")
		if status, err := strconv.Atoi(r.URL.Query().Get("status")); err == nil {
			w.WriteHeader(status)
		}
		_, _ = w.Write([]byte("a page"))
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	defer server.Close()

	for _, http2 := range []bool{false, true} {
		config := &Config{URL: server.URL + "/prefix", HTTP2: http2, Headers: map[string]string{"X-Team": "sre"}, Reads: map[string]Read{
			"product": {Call: Call{Method: "POST", Path: "/p/${id}", Body: "x"}, Value: &Field{Header: "Price"}},
		}}
		config.SetDefaults()
		client, err := NewHTTP(config, Inputs{})
		if err != nil {
			t.Fatal(err)
		}
		for _, c := range []struct {
			method, path, id string
			also             int
			fate             results.Fate
			value            bool
		}{
			{"GET", "/p/a%2Fb?x=1&y=%20", "a/b", 0, results.Answered, true},
			{"HEAD", "/p/a", "a", 0, results.Answered, true},
			{"GET", "/a/../site.css", "", 0, results.Answered, false},
			{"GET", "/p/a?status=301", "a", 301, results.Answered, false},
			{"GET", "/p/a?status=302", "a", 301, results.Unexpected, false},
			{"GET", "/p/a?status=404", "a", 0, results.Unexpected, false},
		} {
			var reply Reply
			client.Do(&Request{ID: []byte(c.id), Path: []byte(c.path), Head: c.method == "HEAD", Also: c.also}, &reply)
			if reply.Fate != c.fate || reply.HasValue != c.value || reply.NoValue {
				t.Fatalf("http2 %t, %+v: got %+v", http2, c, reply)
			}
			if got, want := <-seen, c.method+" "+c.path+" sre 0"; got != want {
				t.Errorf("http2 %t: the server saw %q, want %q", http2, got, want)
			}
		}
		client.Close()
	}
}
