package testapp

import (
	"compress/gzip"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
)

// sessions has each seller's email address, by session cookie.
var sessions = map[string]string{"c2Vzc2lvbi1h": "anna@sellers.example", "c2Vzc2lvbi1i": "ben@sellers.example"}

// Accounts is the site's service for sellers' own pages. It needs no other server.
type Accounts struct {
	// PublicPages is the planted fault: a seller's page gets the Cache-Control of the ads around it.
	PublicPages atomic.Bool
	server      *httptest.Server
}

// StartAccounts serves on loopback, without the fault.
func StartAccounts() *Accounts {
	a := &Accounts{}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /v2/my/ads", a.myAds)
	a.server = httptest.NewServer(routes)
	return a
}

// Close stops the service.
func (a *Accounts) Close() { a.server.Close() }

func (a *Accounts) myAds(w http.ResponseWriter, r *http.Request) {
	greeting := "Sign in to see your ads"
	if cookie, err := r.Cookie("sid"); err == nil && sessions[cookie.Value] != "" {
		greeting = "Signed in as " + sessions[cookie.Value]
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Vary", "Accept-Encoding")
	w.Header().Set("Cache-Control", "private")
	if a.PublicPages.Load() {
		w.Header().Set("Cache-Control", "public, max-age=60")
	}
	var body io.Writer = w
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		defer func() { _ = packed.Close() }() // the client has gone
		body = packed
	}
	// The rows are there so that gzip packs the page, and does not just store it.
	_, _ = fmt.Fprintf(body, "<h1>My ads</h1><p>%s</p><ul>%s</ul>", html.EscapeString(greeting), strings.Repeat("<li>Free slot</li>", 20))
}

// EdgeConfig is the inside of an nginx http block that caches the service for as long as its replies allow.
func (a *Accounts) EdgeConfig(port int) string {
	return fmt.Sprintf(`proxy_cache_path cache keys_zone=accounts:1m;
server {
  listen 127.0.0.1:%d;
  location / {
    proxy_pass %s;
    proxy_cache accounts;
    add_header X-Cache-Status $upstream_cache_status always;
  }
}`, port, a.server.URL)
}
