package signals

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
)

const (
	largestPage   = 64 << 20
	mostEndpoints = 256
	// largestAnswer is smaller than a page, since a Prometheus server's answer is held whole.
	largestAnswer  = 16 << 20
	largestHeaders = 256 << 10
)

// endpoint is an HTTP address, with the headers and certificates for it.
type endpoint struct {
	client *http.Client
	url    *url.URL
	header http.Header
}

// endpoints returns the Prometheus server, or else the pages to scrape.
func (c Config) endpoints(env Env) ([]endpoint, error) {
	key, addresses, example := "scrape", c.Scrape, "http://HOST:PORT/metrics"
	if c.Prometheus != "" {
		key, addresses, example = "prometheus", []string{c.Prometheus}, "http://HOST:9090"
	}
	if len(addresses) > mostEndpoints {
		return nil, problem.At(key, "there are over %d endpoints; read them through a Prometheus server", mostEndpoints)
	}
	var problems problem.List
	header, err := c.header(env)
	problems.Add("headers", err)
	tls, err := c.TLS.Load()
	problems.Add("tls", err)
	// No proxy and no redirect: either would reach a host that was never allowed.
	client := &http.Client{
		Transport:     &http.Transport{TLSClientConfig: tls, MaxIdleConnsPerHost: len(addresses), MaxResponseHeaderBytes: largestHeaders},
		Timeout:       readTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	var endpoints []endpoint
	for i, address := range addresses {
		key := key
		if len(addresses) > 1 {
			key = fmt.Sprint(key, ".", i)
		}
		address, err := template.Expand(address, env)
		parsed, malformed := url.Parse(address)
		switch {
		case err != nil:
			problems.Add(key, err)
		case malformed != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https":
			problems.Addf(key, "this is not an HTTP address; write, for example, %s", example)
		case slices.ContainsFunc(endpoints, func(e endpoint) bool { return e.url.String() == parsed.String() }):
			problems.Addf(key, "this endpoint is listed already, and would count twice; remove it")
		default:
			endpoints = append(endpoints, endpoint{client, parsed, header})
		}
	}
	return endpoints, problems.Err()
}

func (c Config) header(env Env) (http.Header, error) {
	var problems problem.List
	header := http.Header{"User-Agent": {"cachedrill"}}
	if c.Prometheus == "" {
		header.Set("Accept", "text/plain;version=0.0.4")
	}
	for _, name := range slices.Sorted(maps.Keys(c.Headers)) {
		value, err := template.Expand(c.Headers[name], env)
		problems.Add(name, err)
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			problems.Addf(name, "this cannot be sent as a header; remove spaces from its name, and line breaks from its value")
		}
		header.Set(name, strings.TrimSpace(value))
	}
	return header, problems.Err()
}

// get leaves the address out of its errors, since it may hold a secret.
func (e endpoint) get(address *url.URL) (*http.Response, error) {
	response, err := e.client.Do(&http.Request{Method: http.MethodGet, URL: address, Header: e.header.Clone(), Host: e.header.Get("Host")})
	var failure *url.Error
	switch {
	case err == nil:
		response.Body = http.MaxBytesReader(nil, response.Body, largestPage)
		return response, nil
	case !errors.As(err, &failure):
		return nil, err
	case failure.Timeout():
		return nil, fmt.Errorf("no answer within %s", readTimeout)
	}
	return nil, failure.Err
}
