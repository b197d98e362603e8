package testapp

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

func (a *App) routes() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(a.queries)
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	routes.Handle("GET /v2/ads/{id}", a.authenticated(a.show))
	routes.Handle("GET /v2/ads/{id}/edit", a.authenticated(a.edit))
	routes.Handle("PATCH /v2/ads/{id}", a.authenticated(a.update))
	return routes
}

func (a *App) show(w http.ResponseWriter, r *http.Request) {
	ad, cached, err := a.read(r.Context(), r.PathValue("id"))
	edgeTTL := EdgeTTL
	if a.faults.Load().LongEdgeTTL {
		edgeTTL = LongEdgeTTL
	}
	w.Header().Set("Cache-Control", fmt.Sprintf("public, max-age=%.0f", edgeTTL.Seconds()))
	w.Header().Set("X-App-Cache", map[bool]string{true: "hit", false: "miss"}[cached])
	respond(w, ad, err)
}

// edit is what the seller's form loads, and is never cached.
func (a *App) edit(w http.ResponseWriter, r *http.Request) {
	ad, err := a.fromPrimary(r.Context(), r.PathValue("id"))
	w.Header().Set("Cache-Control", "no-store")
	respond(w, ad, err)
}

func (a *App) update(w http.ResponseWriter, r *http.Request) {
	var change struct {
		Cents *int64 `json:"price_cents"`
	}
	if err := json.NewDecoder(r.Body).Decode(&change); err != nil || change.Cents == nil {
		http.Error(w, "price_cents must be a whole number", http.StatusBadRequest)
		return
	}
	respond(w, "{}", a.write(r.Context(), r.PathValue("id"), *change.Cents))
}

func respond(w http.ResponseWriter, body string, err error) {
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		http.Error(w, "no such ad", http.StatusNotFound)
	case err != nil:
		w.Header().Set("Cache-Control", "no-store")
		http.Error(w, err.Error(), http.StatusInternalServerError)
	default:
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, body) // the client has gone
	}
}

// EdgeConfig is the inside of an nginx http block that caches the service for as long as its replies allow.
func (a *App) EdgeConfig(port int) string {
	return fmt.Sprintf(`proxy_cache_path cache keys_zone=ads:1m;
upstream ads { server %s; keepalive 16; }
server {
  listen 127.0.0.1:%d;
  location / {
    proxy_pass http://ads;
    proxy_http_version 1.1;
    proxy_set_header Connection "";
    proxy_cache ads;
    add_header X-Cache-Status $upstream_cache_status always;
  }
}`, a.Addr(), port)
}
