// Origin is the sound service that scripts/busy puts behind nginx. A GET returns what the last PUT to its path stored.
package main

import (
	"io"
	"log"
	"net/http"
	"os"
	"sync"
	"time"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: origin HOST:PORT")
	}
	var stored sync.Map
	http.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		body, _ := stored.LoadOrStore(r.URL.Path, []byte(`{"price": 4900}`))
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body.([]byte))
	})
	http.HandleFunc("PUT /", func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		stored.Store(r.URL.Path, body)
	})
	server := http.Server{Addr: os.Args[1], ReadHeaderTimeout: time.Minute}
	log.Fatal(server.ListenAndServe())
}
