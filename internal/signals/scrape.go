package signals

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

const longestLine = 1 << 20

// scraper reads the selected series from Prometheus text endpoints.
type scraper struct {
	endpoints []endpoint
	selectors []selector
}

func newScraper(c Config, env Env) (*scraper, error) {
	selectors, malformed := c.selectors()
	endpoints, err := c.endpoints(env)
	return &scraper{endpoints, selectors}, errors.Join(malformed, err)
}

// snapshot asks all endpoints at once, so that their sum is of one moment. It needs every one.
func (s *scraper) snapshot() (snapshot, error) {
	pages, errs := make([]snapshot, len(s.endpoints)), make([]error, len(s.endpoints))
	var scraping sync.WaitGroup
	for i, e := range s.endpoints {
		scraping.Go(func() { pages[i], errs[i] = s.scrape(e) })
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

func (s *scraper) scrape(e endpoint) (snapshot, error) {
	response, err := e.get(e.url)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the endpoint answered with status %d", response.StatusCode)
	}
	return s.read(response.Body)
}

func (s *scraper) Close() { s.endpoints[0].client.CloseIdleConnections() }

// read returns the matching series on a page of Prometheus text.
func (s *scraper) read(page io.Reader) (snapshot, error) {
	// Only the metrics' own lines are parsed. That is far quicker on a large page,
	// and makes a histogram's _count and _sum series like any other.
	var own bytes.Buffer
	lines := bufio.NewScanner(page)
	lines.Buffer(nil, longestLine)
	for lines.Scan() {
		line := bytes.TrimSpace(lines.Bytes())
		if slices.ContainsFunc(s.selectors, func(s selector) bool { return bytes.HasPrefix(line, []byte(s.metric)) }) {
			own.Write(line)
			own.WriteByte('\n')
		}
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("the page cannot be read to its end: %w", err)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&own)
	if err != nil {
		return nil, fmt.Errorf("the page is not Prometheus text: %w", err)
	}
	found := newSnapshot(len(s.selectors))
	for term, selected := range s.selectors {
		all := families[selected.metric].GetMetric()
		for _, series := range all {
			labels := map[string]string{model.MetricNameLabel: selected.metric}
			for _, pair := range series.GetLabel() {
				labels[pair.GetName()] = pair.GetValue()
			}
			if selected.matches(labels) {
				found[term][seriesName(labels)] = series.GetUntyped().GetValue()
			}
		}
		switch {
		case len(all) == 0:
			return nil, fmt.Errorf("the page has no metric %s", selected.metric)
		case len(found[term]) == 0:
			return nil, fmt.Errorf("none of the %d series of %s matches %s", len(all), selected.metric, selected.text)
		}
	}
	return found, nil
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
	page, err := p.page()
	if err != nil {
		return nil, err
	}
	return p.read(page)
}

func (*pageReader) Close() {}
