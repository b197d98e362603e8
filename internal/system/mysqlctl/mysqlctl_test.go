package mysqlctl

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/driver"
)

func TestHosts(t *testing.T) {
	config := driver.DatabaseConfig{
		Primary: "MariaDB://u:p%40ss@a.example/shop", Replica: " mysql://u@[::1]:3307 ", OtherReplicas: []string{"mysql://u@/shop?socket=/run/db", "mysql://u@a.example:1"},
	}
	if got, err := (Driver{}).Hosts(config); err != nil || !slices.Equal(got, []string{"a.example", "::1"}) {
		t.Errorf("got %q, %v", got, err)
	}
	for dsn, want := range map[string]string{
		"mysql://u:s3cr%zz@h/db":                                  "malformed",
		"mysql://u:12/s3cret@h":                                   "malformed",
		"mysql://u:12?s3cret@h":                                   "malformed",
		"mysql://u:s3cret@tcp(h:3306)/db":                         "malformed",
		"mysql://u:s3cret@h:99999":                                "malformed",
		"postgres://u:s3cret@h":                                   "for every server",
		"mysql://u:s3cret@h/?ssl-mode=DISABLED&ssl-mode=REQUIRED": "twice",
		"mysql://h/db":                                            "no user",
		"mysql://u:s3cret@a,b/db":                                 "several hosts",
		"mysql://u:s3cret@h/?sslmode=require":                     "ssl-mode",
		"mysql://u:s3cret@h/?ssl-mode=require":                    "REQUIRED",
		"mysql://u:s3cret@h/?ssl-mode=verify_ca":                  "add ssl-ca",
		"mysql://u:s3cret@h/?ssl-ca=" + t.TempDir():               "ssl-ca: ",
		"": "empty",
	} {
		_, err := Driver{}.Hosts(driver.DatabaseConfig{Replica: "mysql://u@h", OtherReplicas: []string{dsn}})
		if err == nil || !strings.HasPrefix(err.Error(), "replica.1: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cr") {
			t.Errorf("%s: got %v, want %q", dsn, err, want)
		}
	}
}

func TestAPathIsWrittenAsForMySQLsOwnClients(t *testing.T) {
	for _, path := range []string{"/run/a+b.sock", "(/run/a+b.sock)", "%2Frun%2Fa%2Bb.sock"} {
		got, _, err := Driver{}.Server("mysql://u@localhost/db?socket=" + path)
		if got != "/run/a+b.sock" {
			t.Errorf("%s: got %q, %v", path, got, err)
		}
	}
}

func TestOnlyASelectIsRun(t *testing.T) {
	for query, want := range map[string]bool{
		"(select 1)": true, "/**/ SELECT 1": true, "--\nSELECT 1": true, "# a\n-- b\n/* c */WITH t AS (SELECT 1) SELECT 2": true,
		"-- select it\nDROP TABLE t": false, "# select\nDROP TABLE t": false, "--\nCREATE TABLE t\nSELECT 1": false,
		"/* a */ CREATE TABLE t /* b */ SELECT 1": false, "/*! CREATE TABLE t */ SELECT 1": false, "/*M! CREATE TABLE t */ SELECT 1": false,
	} {
		if isSelect(query) != want {
			t.Errorf("%q: want %t", query, want)
		}
	}
}

func TestEachModeChecksWhatItSays(t *testing.T) {
	// Its certificate is for example.com.
	server := httptest.NewUnstartedServer(nil)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	authority := func(certificate []byte) string {
		file := filepath.Join(t.TempDir(), "ca.pem")
		if err := os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600); err != nil {
			t.Fatal(err)
		}
		return "ssl-ca=" + url.QueryEscape(file)
	}
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{IsCA: true, BasicConstraintsValid: true, NotAfter: time.Now().Add(time.Hour)}
	other, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	right, wrong := authority(server.Certificate().Raw), authority(other)
	for rest, trusted := range map[string]bool{
		"db/?ssl-mode=REQUIRED":                          true,
		"db/?" + right:                                   true,
		"db/?" + wrong:                                   false,
		"db/?ssl-mode=VERIFY_IDENTITY&" + right:          false,
		"example.com/?ssl-mode=VERIFY_IDENTITY&" + right: true,
		"example.com/?ssl-mode=VERIFY_IDENTITY":          false,
	} {
		a, err := parse("mysql://u@" + rest)
		if err != nil {
			t.Fatal(err)
		}
		conn, err := tls.Dial("tcp", server.Listener.Addr().String(), a.config.TLS)
		if err == nil {
			conn.Close()
		}
		if (err == nil) != trusted || a.config.AllowFallbackToPlaintext {
			t.Errorf("%s: got %v", rest, err)
		}
	}
}

func TestOwnStatementsAreTakenOffTheCount(t *testing.T) {
	var c counter
	for i, sample := range []struct {
		server              string
		selects, own, total int64
	}{
		{"a", 100, 3, 0},
		{"a", 110, 5, 8},
		{"a", 110, 6, 8}, // one of ours is on its way
		{"a", 111, 6, 8},
		{"a", 4, 7, 11},   // a restart
		{"b", 900, 2, 11}, // a failover
		{"b", 905, 2, 16},
		{"b", 905, 3, 16}, // one of ours never arrives
		{"b", 905, 3, 16},
		{"b", 906, 3, 17},
	} {
		c.advance(sample.server, sample.selects, sample.own)
		if c.total != sample.total {
			t.Errorf("sample %d: got %d, want %d", i, c.total, sample.total)
		}
	}
}

func TestWhetherACommitIsApplied(t *testing.T) {
	log := func(gtids string) binaryLog { return binaryLog{position{"bin.999999", 500}, lastGTIDs(gtids)} }
	for name, c := range map[string]struct {
		before, after, replica string
		applied                position
		want                   bool
	}{
		"at the position":            {applied: position{"bin.999999", 500}, want: true},
		"short of it":                {applied: position{"bin.999999", 499}},
		"in a file with more digits": {applied: position{"bin.1000000", 4}, want: true},
		"in another log":             {applied: position{"other.1000000", 4}},
		"by GTID":                    {before: "a:1-4,\nb:1", after: "a:1-5,\nb:1", replica: "a:1:3-5", want: true},
		"a GTID behind":              {before: "a:1-4", after: "a:1-5", replica: "a:1-4:tag:1-9,\nb:1-9"},
		"GTIDs that are turned off":  {before: "a:1-4", after: "a:1-4", replica: "a:1-4"},
	} {
		if got := (channel{applied: c.applied, gtids: lastGTIDs(c.replica)}).hasApplied(log(c.before), log(c.after)); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestEveryTurnFindsAServerThatHasOnlyOneOfItsNamesAddresses(t *testing.T) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	for turn := range 4 {
		socket, err := dialFrom(t.Context(), []string{"127.0.0.1", "::1"}, turn, port)
		if err != nil {
			t.Fatalf("turn %d: %v", turn, err)
		}
		socket.Close()
	}
}
