package target

import (
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
)

func TestMistakesAreNamedByKey(t *testing.T) {
	read := func(c *Config, call Call, hit *Hit) { c.Reads["product"] = Read{Call: call, Hit: hit} }
	restoring := func(c *Config, column, route string) {
		w := Write{Call: Call{Path: "/${value}"}, RestoreColumn: column, RestoreFrom: route}
		w.SetDefaults()
		c.Writes = map[string]Write{"price": w}
	}
	root := Call{Path: "/"}
	for want, spoil := range map[string]func(*Config){
		"token: no request uses it":      func(c *Config) { c.Token = &Token{Env: "A"} },
		"token: it must say where":       func(c *Config) { c.Token = &Token{Env: "A", File: "b"} },
		"token.lifetime: it is too":      func(c *Config) { c.Token = &Token{File: "b", Lifetime: time.Millisecond} },
		"headers.A: ${token} means":      func(c *Config) { c.Headers = map[string]string{"A": "${token}"} },
		"headers.Upgrade: HTTP/2":        func(c *Config) { c.HTTP2, c.Headers = true, map[string]string{"Upgrade": "x"} },
		"tls: no url begins":             func(c *Config) { c.TLS = &tlsconfig.Config{ServerName: "a"} },
		"tls.ca: none.pem: no such file": func(c *Config) { c.URL, c.TLS = "https://shop.test", &tlsconfig.Config{CA: "none.pem"} },
		"product.tls: the route's url":   func(c *Config) { read(c, Call{Path: "/", TLS: &tlsconfig.Config{ServerName: "a"}}, nil) },
		`here; did you mean "region"`:    func(c *Config) { read(c, Call{Path: "/${regoin}"}, nil) },
		`did you mean "nginx"`:           func(c *Config) { read(c, root, &Hit{Preset: "ngnix"}) },
		"hit.preset: a preset knows":     func(c *Config) { read(c, root, &Hit{Preset: "nginx", Test: Test{Matches: "a"}}) },
		"restore_column: the key file":   func(c *Config) { restoring(c, "cost", "") },
		"in_front_of: that puts":         func(c *Config) { c.Reads["product"] = Read{Call: root, InFrontOf: "product"} },
		"in_front_of: there is no":       func(c *Config) { c.Reads["product"] = Read{Call: root, InFrontOf: "orign"} },
		"restore_column: only one":       func(c *Config) { restoring(c, "region", "product") },
	} {
		config := productConfig("http://shop.test")
		restoring(config, "Region", "")
		if err := config.Validate(testInputs()); err != nil {
			t.Fatal(err)
		}
		spoil(config)
		if err := config.Validate(testInputs()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %s, got %v", want, err)
		}
	}
}
