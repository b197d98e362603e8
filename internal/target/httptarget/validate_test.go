package httptarget

import (
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/target"

	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
)

func TestMistakesAreNamedByKey(t *testing.T) {
	read := func(c *target.Config, call target.Call, hit *target.Hit) {
		c.Reads["product"] = target.Read{Call: call, Hit: hit}
	}
	restoring := func(c *target.Config, column, route string) {
		w := target.Write{Call: target.Call{Path: "/${value}"}, RestoreColumn: column, RestoreFrom: route}
		w.SetDefaults()
		c.Writes = map[string]target.Write{"price": w}
	}
	root := target.Call{Path: "/"}
	for want, spoil := range map[string]func(*target.Config){
		"token: no request uses it":      func(c *target.Config) { c.Token = &target.Token{Env: "A"} },
		"token: it must say where":       func(c *target.Config) { c.Token = &target.Token{Env: "A", File: "b"} },
		"token.lifetime: it is too":      func(c *target.Config) { c.Token = &target.Token{File: "b", Lifetime: time.Millisecond} },
		"headers.A: ${token} means":      func(c *target.Config) { c.Headers = map[string]string{"A": "${token}"} },
		"headers.Upgrade: HTTP/2":        func(c *target.Config) { c.HTTP2, c.Headers = true, map[string]string{"Upgrade": "x"} },
		"tls: no url begins":             func(c *target.Config) { c.TLS = &tlsconfig.Config{ServerName: "a"} },
		"tls.ca: none.pem: no such file": func(c *target.Config) { c.URL, c.TLS = "https://shop.test", &tlsconfig.Config{CA: "none.pem"} },
		"product.tls: the route's url":   func(c *target.Config) { read(c, target.Call{Path: "/", TLS: &tlsconfig.Config{ServerName: "a"}}, nil) },
		`here; did you mean "region"`:    func(c *target.Config) { read(c, target.Call{Path: "/${regoin}"}, nil) },
		`did you mean "nginx"`:           func(c *target.Config) { read(c, root, &target.Hit{Preset: "ngnix"}) },
		"hit.preset: a preset knows":     func(c *target.Config) { read(c, root, &target.Hit{Preset: "nginx", Test: target.Test{Matches: "a"}}) },
		"restore_column: the key file":   func(c *target.Config) { restoring(c, "cost", "") },
		"in_front_of: that puts":         func(c *target.Config) { c.Reads["product"] = target.Read{Call: root, InFrontOf: "product"} },
		"in_front_of: there is no":       func(c *target.Config) { c.Reads["product"] = target.Read{Call: root, InFrontOf: "orign"} },
		"restore_column: only one":       func(c *target.Config) { restoring(c, "region", "product") },
	} {
		config := productConfig("http://shop.test")
		restoring(config, "Region", "")
		if err := (Driver{}).Check(config, testInputs()); err != nil {
			t.Fatal(err)
		}
		spoil(config)
		if err := (Driver{}).Check(config, testInputs()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %s, got %v", want, err)
		}
	}
}
