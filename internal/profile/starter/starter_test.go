package starter

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/target"
)

func unredacted(text string) string { return text }

type fataler interface{ Fatalf(string, ...any) }

func load(t fataler, d *Draft, edit func([]byte) []byte) *profile.Profile {
	text, err := d.Profile()
	if err != nil {
		t.Fatalf("%v", err)
	}
	p, err := profile.Parse("draft.yaml", edit(text), profile.Options{})
	if err != nil {
		t.Fatalf("%v in\n%s", err, edit(text))
	}
	return p
}

func jsonPath(place *target.Field) string {
	if place == nil {
		return ""
	}
	return place.JSON
}

func asWritten(text []byte) []byte { return text }

func uncommented(text []byte) []byte {
	return regexp.MustCompile(`(?m)^( *)#([^ ]|  )`).ReplaceAll(text, []byte("$1$2"))
}

func TestDraftsOnlyReadUntilUncommented(t *testing.T) {
	t.Setenv("API_TOKEN", "from-the-environment")
	learnt := Blank()
	learnt.Learn(http.Header{"X-Varnish": {"1"}}, []byte(`{"title": "x", "rev": 1, "degraded": false}`), unredacted)
	for _, d := range []*Draft{Blank(), learnt} {
		if p := load(t, d, asWritten); len(p.Chaos) > 0 || len(p.Target.Writes) > 0 || p.PeakRate() > 20 || len(p.Warnings()) > 0 {
			t.Errorf("not harmless, or warned of: %+v, %q", p, p.Warnings())
		}
		if p := load(t, d, uncommented); len(p.Chaos) != 1 || len(p.Workloads) != 2 || !p.HasAssertionOn("stale_window") || !p.HasAssertionOn("hit_ratio") {
			t.Errorf("not everything was switched on: %+v", p)
		}
	}
}

func TestTheIDIsFoundInTheAddress(t *testing.T) {
	for address, want := range map[string]string{
		"/products/42":                   "/products/${id} 42 ${n}",
		"/api/v2/items/SKU-000317/price": "/api/v2/items/${id}/price 317 SKU-${n:6}",
		"/shops/3/items/k90000.json?x=1": "/shops/3/items/${id}.json?x=1 1000 k${n}",
		"/v1/item?lang=en&productId=7#a": "/v1/item?lang=en&productId=${id} 7 ${n}",
		"?q=8":                           "/?q=${id} 8 ${n}",
		"/v1/pages/red%20shoes/":         "/v1/pages/${id}/ keys.txt red shoes",
		"/w/api.php?action=query&titles=Old_town&format=json": "/w/api.php?action=query&titles=${id}&format=json keys.txt Old_town",
		"/api.php?action=parse&page=Town_2":                   "/api.php?action=parse&page=${id} 2 Town_${n}",
		"/wiki2/index.php?lang=en&what=sock":                  "/wiki2/index.php?lang=en&what=${id} keys.txt sock",
		"/blog/?p=12&page=3":                                  "/blog/?p=${id}&page=3 12 ${n}",
		"/?rest_route=/wp/v2/posts/12":                        "/?rest_route=/wp/v2/posts/${id} 12 ${n}",
		"/index.php/Old_town":                                 "/index.php/${id} keys.txt Old_town",
		"/shoes/42/index.php":                                 "/shoes/${id}/index.php 42 ${n}",
		"/blog/2024/05/17/my-post/":                           "/blog/${id:path}/ keys.txt 2024/05/17/my-post",
		"/ean/4006381333931":                                  "/ean/${id} keys.txt 4006381333931",
		"/ads/0b9c5c4e-77aa-4d0e-9f3e-1":                      "/ads/${id} keys.txt 0b9c5c4e-77aa-4d0e-9f3e-1",
	} {
		d, err := FromRequest("http://localhost:8080"+address, nil, "keys.txt")
		if err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprint(d.Path, " ", d.Count, " ", d.Format)
		if d.KeyFile != "" {
			got = d.Path + " " + d.KeyFile + " " + d.ID
		}
		if got != want {
			t.Errorf("%s gave %q, want %q", address, got, want)
		}
	}
}

func TestTypedCredentialsBecomeReferences(t *testing.T) {
	d, err := FromRequest("http://me:hush1@localhost/p/1?api_key=hush%2B2&author=x", []string{
		"Authorization: Bearer hush3", "X-Api-Key: hush4", "Cookie: a=hush5; b=c", "X-Token: ${env:API_TOKEN}", "Accept: text/plain",
	}, "")
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]string{"TARGET_PASSWORD": "hush1", "API_KEY_2": "hush+2", "API_TOKEN_2": "hush3", "API_KEY": "hush4", "COOKIE": "a=hush5; b=c"}
	text, _ := d.Profile()
	if !maps.Equal(d.Secrets, want) || strings.Contains(string(text), "hush") || d.Headers["Accept"] != "text/plain" || d.Headers["X-Token"] != "${env:API_TOKEN}" {
		t.Errorf("secrets %v in\n%s", d.Secrets, text)
	}
}

func TestBadRequestsAreRefusedUnquoted(t *testing.T) {
	for want, arguments := range map[string][]string{
		"not an HTTP address": {"localhost/hush/1"},
		"names no item":       {"http://localhost/?token=hush"},
		"not a header":        {"http://localhost/p/1", "Bearer hush"},
		"repeats Cookie":      {"http://localhost/p/1", "Cookie: hush", "cookie: hush"},
	} {
		if _, err := FromRequest(arguments[0], arguments[1:], ""); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRepliesRevealFieldsAndCaches(t *testing.T) {
	for _, c := range []struct {
		header     http.Header
		body, want string
	}{
		{nil, `<html>`, "|||"},
		{nil, `{"name": "a", "version": "1.2", "items": [{"price": {"amount": 5}, "lock_version": 3}], "from_cache": true}`,
			"items.0.price.amount|items.0.lock_version||{json: from_cache, equals: true}"},
		{nil, `{"1": {"price": 4}, "meta": {"isFallback": false}}`, "||{json: meta.isFallback, equals: true}|"},
		{http.Header{"X-Cache": {"Miss from cloudfront"}, "X-Varnish": {"1"}}, `[{"priceCents": 1}]`, "0.priceCents|||cloudfront"},
		{http.Header{"X-Cache": {"MISS, HIT"}, "X-Served-By": {"cache-ams1"}}, "", "|||fastly"},
		{http.Header{"Cf-Cache-Status": {"MISS"}}, "", "|||cloudflare"},
		{http.Header{"Cf-Cache-Status": {"DYNAMIC"}, "X-Cache-Status": {"MISS"}}, "", "|||nginx"},
		{http.Header{"Cache-Status": {"edge; fwd=uri-miss"}}, "", "|||cache-status"},
		{http.Header{"X-App-Cache": {"miss"}, "Cache-Control": {"no-cache"}}, "", "|||{header: X-App-Cache, equals: HIT}"},
		{http.Header{"X-Cache": {"TCP_MISS from a"}}, "", `|||{header: X-Cache, matches: '(?i)\b(tcp_(mem_)?)?hit\b'}`},
		{http.Header{"Age": {"0"}}, "", `|||{header: Age, matches: "^[1-9]"}`},
	} {
		d := Blank()
		d.Learn(c.header, []byte(c.body), unredacted)
		if got := strings.Join([]string{jsonPath(d.Value), jsonPath(d.Version), d.Degraded, d.Hit}, "|"); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
		load(t, d, asWritten)
	}
}

func TestTextFromTheReplyStaysText(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"\n", "\r", "\u2028", "\u0085", "\x00", "\x1b", `"`, "'", `\`, "}", ", ", ": ", " #", "*", "&", ".", "$", "[0]", "@this", "|", "null", "${env:HOME}", "商品", "chaos"})
	rapid.Check(t, func(t *rapid.T) {
		name := strings.Join(rapid.SliceOfN(pieces, 1, 5).Draw(t, "name"), "")
		body, _ := json.Marshal(map[string]map[string]int{name: {"price": 49}})
		d := Blank()
		d.Learn(nil, body, unredacted)
		if path := load(t, d, asWritten).Target.Reads["item"].Value.JSON; path != d.Value.JSON || gjson.GetBytes(body, path).Int() != 49 {
			t.Fatalf("the path %q became %q", d.Value, path)
		}
	})
}
