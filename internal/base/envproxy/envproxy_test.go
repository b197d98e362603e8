package envproxy

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
)

func TestTheVariablesChooseAProxy(t *testing.T) {
	t.Setenv("no_proxy", ".internal")
	t.Setenv("https_proxy", "socks5://secure.test")
	for _, c := range [][3]string{
		{"ann:p%40ssword@plain.test:3128", "http://shop.test", "the proxy plain.test:3128 (HTTP_PROXY)"},
		{"plain.test", "https://shop.test", "the proxy secure.test:1080 (HTTPS_PROXY)"},
		{"plain.test", "http://shop.internal", "<nil> <nil>"},
		{"plain.test", "http://127.0.0.1:8080", "<nil> <nil>"},
		{"http://ann:12/ssword@plain.test", "http://shop.test", "HTTP_PROXY is not a proxy's address"},
		{"ftp://plain.test", "http://shop.test", "HTTP_PROXY is not a proxy's address"},
	} {
		t.Setenv("http_proxy", c[0])
		address, _ := url.Parse(c[1])
		if got := fmt.Sprintln(For(address)); !strings.Contains(got, c[2]) || strings.Contains(got, "ssword") {
			t.Errorf("%s for %s: got %s", c[0], c[1], got)
		}
	}
	t.Setenv("http_proxy", "ann:p%40ssword@plain.test")
	if got := Credentials(); !slices.Equal(got, []string{"p@ssword", "YW5uOnBAc3N3b3Jk"}) {
		t.Errorf("got %q", got)
	}
	for host, refused := range map[string]bool{"shop.test": false, "other.test": true} {
		_, err := ForRequest(&http.Request{URL: &url.URL{Scheme: "http", Host: "shop.test"}, Host: host})
		if (err != nil) != refused {
			t.Errorf("with the header %s: %v", host, err)
		}
	}
}
