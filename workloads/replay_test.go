package workloads

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestReplayedRequestsAreNamedWithoutTheirQueries(t *testing.T) {
	var log strings.Builder
	paths := []string{"/p/a?token=secret", "/find?id=b&token=secret", "/cart;session=secret", "/site.css?token=secret"}
	for second, path := range paths {
		fmt.Fprintf(&log, `192.0.2.1 - - [01/Mar/2025:10:00:%02d +0000] "GET %s HTTP/1.1" 200 1 "-" "-"`+"\n", second, path)
	}
	file := filepath.Join(t.TempDir(), "access.log")
	if err := os.WriteFile(file, []byte(log.String()), 0o644); err != nil {
		t.Fatal(err)
	}
	w := Workload{Name: "incident", Type: Replay, Speed: 1, Pattern: `(?:/p/|id=)(.*)`}
	w.Log.Log = []string{file}
	var census Census
	if err := w.ReadLog(LogOptions{Duration: time.Minute, Census: &census}); err != nil {
		t.Fatal(err)
	}
	catalog := census.Catalog()
	if got := w.Expected(catalog, time.Minute, 3, 0, time.Minute); got != 12 || catalog.Len() != 2 {
		t.Errorf("expects %v requests, of %d keys", got, catalog.Len())
	}
	stream := w.Stream(Options{Catalog: catalog, Duration: time.Minute})
	defer stream.Close()
	var names, sent []string
	for request := new(Request); stream.Next(request); {
		names, sent = append(names, string(request.Name())), append(sent, string(request.Path))
	}
	if !slices.Equal(names, []string{"a", "b", "/cart", "/site.css"}) || !slices.Equal(sent, paths) {
		t.Errorf("named %q and sent %q", names, sent)
	}
}
