package signals

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"golang.org/x/net/http/httpguts"

	"github.com/cachedrill/cachedrill/internal/base/envproxy"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
	"github.com/cachedrill/cachedrill/results"
)

const (
	maxLineBytes = 1 << 20
	// maxLabels keeps the parser quick, whose time grows with their square.
	maxLabels = 256
	// batchSize is how much text is parsed at a time. Parsed, it takes fifty times the memory.
	batchSize = 16 << 10
	// maxSelectedBytes bounds one reading of all endpoints. A series takes its name and seriesOverhead.
	maxSelectedBytes = 32 << 20
	seriesOverhead   = 100
)

var errTooManySeries = errors.New("too many series match; narrow the selector with labels, or read a sum through a Prometheus server")

// scraper reads the selected series from Prometheus text endpoints.
type scraper struct {
	endpoints []endpoint
	selectors []selector
	// hasResolution is set if the profile says how old a sample may be.
	hasResolution bool
	// checks has one for each endpoint.
	checks []*balancerCheck
}

func newScraper(c Config, env Env) (*scraper, error) {
	selectors, malformed := c.selectors()
	endpoints, err := c.endpoints(env)
	s := &scraper{endpoints: endpoints, selectors: selectors, hasResolution: c.Resolution > 0}
	for _, e := range endpoints {
		s.checks = append(s.checks, newBalancerCheck(s, e, c.kind() != results.Gauge && !s.hasResolution))
	}
	return s, errors.Join(malformed, err)
}

// snapshot asks all endpoints at once, so that their sum is of one moment. It needs every one.
func (s *scraper) snapshot() (snapshot, error) {
	pages, errs := make([]snapshot, len(s.endpoints)), make([]error, len(s.endpoints))
	var scraping sync.WaitGroup
	var used atomic.Int64
	for i, e := range s.endpoints {
		scraping.Go(func() {
			var read page
			read, errs[i] = s.scrape(context.Background(), e, &used)
			if errs[i] == nil {
				pages[i], errs[i] = read.series, s.checks[i].after(read)
			}
		})
	}
	scraping.Wait()
	if len(pages) == 1 {
		return pages[0], errs[0]
	}
	all := newSnapshot(len(s.selectors))
	for i, page := range pages {
		if errs[i] != nil {
			return nil, fmt.Errorf("endpoint %d of %d: %w", i+1, len(pages), errs[i])
		}
		for term, values := range page {
			for name, value := range values {
				all[term][fmt.Sprintf("%s on endpoint %d", name, i+1)] = value
			}
		}
	}
	return all, nil
}

// page is what one endpoint showed.
type page struct {
	series snapshot
	// started is the line that says when the process started, if there is one.
	started string
}

func (s *scraper) scrape(ctx context.Context, e endpoint, used *atomic.Int64) (page, error) {
	response, err := e.get(ctx, e.url)
	if err != nil {
		return page{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return page{}, fmt.Errorf("the endpoint answered with status %d", response.StatusCode)
	}
	return s.read(response.Body, used)
}

func (s *scraper) Close() {
	for _, check := range s.checks {
		check.close()
	}
	for _, e := range s.endpoints {
		e.client.CloseIdleConnections()
	}
}

// read returns the matching series on a page of Prometheus text, and adds their size to used.
func (s *scraper) read(text io.Reader, used *atomic.Int64) (read page, err error) {
	// Only the metrics' own lines are parsed. That is far quicker on a large page,
	// and makes a histogram's _count and _sum series like any other.
	picked := selection{scraper: s, found: newSnapshot(len(s.selectors)), seen: make([]int, len(s.selectors)), used: used}
	var own bytes.Buffer
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxLineBytes)
	for lines.Scan() {
		line := bytes.TrimSpace(lines.Bytes())
		if bytes.HasPrefix(line, []byte("process_start_time_seconds")) {
			read.started = string(line)
		}
		if !slices.ContainsFunc(s.selectors, func(s selector) bool { return s.mayBeOn(line) }) {
			continue
		}
		if bytes.Count(line, []byte(`"`))-bytes.Count(line, []byte(`\"`)) > 2*maxLabels {
			return page{}, fmt.Errorf("a series has over %d labels", maxLabels)
		}
		own.Write(line)
		own.WriteByte('\n')
		if own.Len() >= batchSize {
			if err := picked.take(&own); err != nil {
				return page{}, err
			}
		}
	}
	if err := lines.Err(); err != nil {
		return page{}, fmt.Errorf("the page cannot be read to its end: %w", err)
	}
	if err := picked.take(&own); err != nil {
		return page{}, err
	}
	for term, selected := range s.selectors {
		switch {
		case picked.seen[term] == 0:
			return page{}, fmt.Errorf("the page has no metric %s", selected.metric)
		case len(picked.found[term]) == 0:
			return page{}, fmt.Errorf("none of the %d series of %s matches %s", picked.seen[term], selected.metric, selected.text)
		}
	}
	read.series = picked.found
	return read, nil
}

// selection gathers a page's matching series.
type selection struct {
	*scraper
	found snapshot
	// seen counts each selector's metric's series, matching or not.
	seen []int
	used *atomic.Int64
}

// take empties lines.
func (s *selection) take(lines *bytes.Buffer) error {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(lines)
	if err != nil {
		return fmt.Errorf("the page is not Prometheus text: %.300s", err.Error())
	}
	for term, selected := range s.selectors {
		for _, series := range families[selected.metric].GetMetric() {
			s.seen[term]++
			labels := map[string]string{model.MetricNameLabel: selected.metric}
			for _, pair := range series.GetLabel() {
				labels[pair.GetName()] = pair.GetValue()
			}
			if !selected.matches(labels) {
				continue
			}
			// As from /federate or cAdvisor. Read as current, such a counter stands still and then jumps.
			if series.TimestampMs != nil && !s.hasResolution {
				return fmt.Errorf("%s has a timestamp, so it may be older than the page; give how often it is renewed as resolution", selected.metric)
			}
			name := seriesName(labels)
			if s.used.Add(int64(len(name)+seriesOverhead)) > maxSelectedBytes {
				return errTooManySeries
			}
			s.found[term][name] = series.GetUntyped().GetValue()
		}
	}
	return nil
}

// seriesName writes a series as PromQL does.
func seriesName(labels map[string]string) string {
	metric := make(model.Metric, len(labels))
	for name, value := range labels {
		metric[model.LabelName(name)] = model.LabelValue(value)
	}
	return metric.String()
}

// pageReader is a scraper whose page comes without HTTP.
type pageReader struct {
	scraper
	page func() (io.Reader, error)
}

func newPageReader(c Config, page func() (io.Reader, error)) (*pageReader, error) {
	selectors, err := c.selectors()
	return &pageReader{scraper{selectors: selectors}, page}, err
}

func (p *pageReader) snapshot() (snapshot, error) {
	text, err := p.page()
	if err != nil {
		return nil, err
	}
	read, err := p.read(text, new(atomic.Int64))
	return read.series, err
}

func (*pageReader) Close() {}

const (
	maxPageBytes = 64 << 20
	maxEndpoints = 256
	// maxAnswerBytes is smaller than a page, since a Prometheus server's answer is held whole.
	maxAnswerBytes = 16 << 20
	maxHeaderBytes = 256 << 10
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
	if len(addresses) > maxEndpoints {
		return nil, problem.At(key, "there are over %d endpoints; read them through a Prometheus server", maxEndpoints)
	}
	var problems problem.List
	header, err := c.header(env)
	problems.Add("headers", err)
	trust, err := c.TLS.Load()
	problems.Add("tls", err)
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
			_, err = envproxy.ForRequest(&http.Request{URL: parsed, Host: header.Get("Host")})
			problems.Add(key, err)
			endpoints = append(endpoints, endpoint{newClient(tlsconfig.ForHost(trust, parsed.Hostname())), parsed, header})
		}
	}
	return endpoints, problems.Err()
}

// newClient follows no redirect, which could reach a host that was never allowed.
func newClient(trust *tls.Config) *http.Client {
	return &http.Client{
		Transport:     &http.Transport{TLSClientConfig: trust, Proxy: envproxy.ForRequest, MaxResponseHeaderBytes: maxHeaderBytes},
		Timeout:       readTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func (c Config) header(env Env) (http.Header, error) {
	var problems problem.List
	header := http.Header{"User-Agent": {"cachedrill"}}
	selectors, _ := c.selectors() // the caller reports a mistake
	if c.Prometheus == "" && slices.ContainsFunc(selectors, selector.needsUTF8) {
		header.Set("Accept", "text/plain;version=1.0.0;escaping=allow-utf-8,text/plain;version=0.0.4;escaping=allow-utf-8;q=0.9")
	} else if c.Prometheus == "" {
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
func (e endpoint) get(ctx context.Context, address *url.URL) (*http.Response, error) {
	request := &http.Request{Method: http.MethodGet, URL: address, Header: e.header.Clone(), Host: e.header.Get("Host")}
	response, err := e.client.Do(request.WithContext(ctx))
	var failure *url.Error
	switch {
	case err == nil:
		response.Body = http.MaxBytesReader(nil, response.Body, maxPageBytes)
		return response, nil
	case !errors.As(err, &failure):
		return nil, err
	case failure.Timeout():
		return nil, fmt.Errorf("no answer within %s", e.client.Timeout)
	}
	return nil, failure.Err
}
