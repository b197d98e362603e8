package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/traffic/dashboard"
)

func TestAQuerySendsItsCredentialsAndAnEchoIsMasked(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte(`{"status":"error","error":"` + r.URL.Path + " " + r.Header.Get("Authorization") + " " + r.Header.Get("X-Api-Key") + `"}`))
	}))
	defer server.Close()
	t.Setenv("TOKEN", "from-the-environment")
	command, known := &cobra.Command{}, &secrets.Registry{}
	flags := addDashboardFlags(command)
	err := command.ParseFlags([]string{
		"--prometheus", server.URL + "/tenant", "--load", "sum(rate(reads_total[1m]))",
		"--header", "Authorization: Bearer ${env:TOKEN}", "--header", "X-Api-Key: typed-in-1234",
	})
	if err != nil {
		t.Fatal(err)
	}
	config, err := flags.config(known)
	if err != nil {
		t.Fatal(err)
	}
	config.From, config.To = "2026-03-14T12:00:00Z", "2026-03-14T13:00:00Z"
	_, err = dashboard.Read(config)
	if err == nil || !strings.Contains(err.Error(), "/tenant/api/v1/query_range Bearer from-the-environment typed-in-1234") {
		t.Fatalf("got %v", err)
	}
	if shown := known.Redact(err.Error()); strings.Contains(shown, "environment") || strings.Contains(shown, "typed") {
		t.Errorf("got %s", shown)
	}
}

func TestAServerOutsideLoopbackNeedsAllow(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the flags alone made a request") }))
	defer server.Close()
	// This is the same server, by an address that does not count as loopback.
	args := []string{"--load", "reads_total", "--prometheus", strings.Replace(server.URL, "127.0.0.1", "0.0.0.0", 1)}
	check := func(args ...string) error {
		command := &cobra.Command{}
		flags := addDashboardFlags(command)
		if err := command.ParseFlags(args); err != nil {
			t.Fatal(err)
		}
		_, err := flags.config(&secrets.Registry{})
		return err
	}
	if err := check(args...); err == nil || !strings.Contains(err.Error(), "add --allow 0.0.0.0") {
		t.Errorf("got %v", err)
	}
	if err := check(append(args, "--allow", "0.0.0.0")...); err != nil {
		t.Error(err)
	}
}
