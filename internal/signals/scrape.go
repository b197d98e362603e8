package signals

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/cachedrill/cachedrill/internal/problem"
	"github.com/cachedrill/cachedrill/internal/template"
)

const (
	readTimeout = 2 * time.Second
	largestPage = 64 << 20
	longestLine = 1 << 20
)

// scraper reads the selected series from a Prometheus text endpoint.
type scraper struct {
	client   *http.Client
	request  *http.Request
	selector selector
}

func newScraper(c Config, env Env) (*scraper, error) {
	var problems problem.List
	selected, err := parseSelector(cmp.Or(c.Counter, c.Gauge))
	problems.Add(string(c.kind()), err)
	request, err := newRequest(c.Scrape, env)
	if err != nil {
		problems.Add("scrape", err)
		return nil, problems.Err()
	}
	for name, value := range c.Headers {
		value, err := template.Expand(value, env)
		problems.Add("headers."+name, err)
		request.Header.Set(name, value)
	}
	// No proxy and no redirect: either would reach a host that was never allowed.
	client := &http.Client{
		Transport:     &http.Transport{},
		Timeout:       readTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &scraper{client, request, selected}, problems.Err()
}

func newRequest(address string, env Env) (*http.Request, error) {
	address, err := template.Expand(address, env)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequest(http.MethodGet, address, http.NoBody)
	if err != nil || request.URL.Hostname() == "" || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return nil, errors.New("this is not an HTTP address; write, for example, http://HOST:PORT/metrics")
	}
	request.Header.Set("Accept", "text/plain;version=0.0.4")
	request.Header.Set("User-Agent", "cachedrill")
	return request, nil
}

func (s *scraper) Values() (map[string]float64, error) {
	response, err := s.client.Do(s.request)
	if failure := (*url.Error)(nil); errors.As(err, &failure) {
		return nil, failure.Err // without the URL, which may hold a secret
	}
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the endpoint answered with status %d", response.StatusCode)
	}
	return s.selector.read(http.MaxBytesReader(nil, response.Body, largestPage))
}

func (s *scraper) Close() { s.client.CloseIdleConnections() }

// read returns the matching series on a page of Prometheus text.
func (s selector) read(page io.Reader) (map[string]float64, error) {
	// Only the metric's own lines are parsed. That is far quicker on a large page,
	// and makes a histogram's _count and _sum series like any other.
	var own bytes.Buffer
	lines := bufio.NewScanner(page)
	lines.Buffer(nil, longestLine)
	for lines.Scan() {
		if line := bytes.TrimSpace(lines.Bytes()); bytes.HasPrefix(line, []byte(s.metric)) {
			own.Write(line)
			own.WriteByte('\n')
		}
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&own)
	if err != nil {
		return nil, fmt.Errorf("the page is not Prometheus text: %w", err)
	}
	all := families[s.metric].GetMetric()
	values := map[string]float64{}
	for _, series := range all {
		labels := map[string]string{}
		for _, pair := range series.GetLabel() {
			labels[pair.GetName()] = pair.GetValue()
		}
		if !s.matches(labels) {
			continue
		}
		value := series.GetUntyped().GetValue()
		if math.IsNaN(value) || math.IsInf(value, 0) {
			return nil, fmt.Errorf("%s is %v", s.text, value)
		}
		values[fmt.Sprint(labels)] = value
	}
	switch {
	case len(all) == 0:
		return nil, fmt.Errorf("the page has no metric %s", s.metric)
	case len(values) == 0:
		return nil, fmt.Errorf("none of the %d series of %s matches %s", len(all), s.metric, s.text)
	}
	return values, nil
}
