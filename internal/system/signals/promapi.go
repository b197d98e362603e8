package signals

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/common/model"
)

// promAPI asks a Prometheus server. Its times are on the server's clock, since 1970.
type promAPI struct{ endpoint }

type point struct {
	at    time.Duration
	value float64
}

func newPoint(at model.Time, value model.SampleValue) point {
	return point{time.Duration(at) * time.Millisecond, float64(value)}
}

// ask evaluates a query at a moment, or at the server's present for 0.
func (api promAPI) ask(query string, at time.Duration) (model.ValueType, json.RawMessage, error) {
	address := api.url.JoinPath("/api/v1/query")
	form := address.Query()
	form.Set("query", query)
	if at != 0 {
		form.Set("time", strconv.FormatFloat(at.Seconds(), 'f', 3, 64))
	}
	address.Path, address.RawQuery = absolute(address.Path), form.Encode()
	response, err := api.get(address)
	if err != nil {
		return 0, nil, fmt.Errorf("the Prometheus server: %w", err)
	}
	defer response.Body.Close()
	var answer struct {
		Status, Error string
		Warnings      []string
		IsPartial     bool
		Data          struct {
			ResultType model.ValueType
			Result     json.RawMessage
		}
	}
	err = json.NewDecoder(http.MaxBytesReader(nil, response.Body, largestAnswer)).Decode(&answer)
	switch {
	case answer.Error != "":
		err = fmt.Errorf("the Prometheus server refused the query: %.300q", answer.Error)
	case response.StatusCode != http.StatusOK:
		err = fmt.Errorf("the Prometheus server answered with status %d", response.StatusCode)
	case errors.As(err, new(*http.MaxBytesError)):
		err = errors.New("the answer is over 16 MiB; select fewer series")
	case err != nil:
		err = fmt.Errorf("the answer is not that of a Prometheus server: %w", err)
	case answer.Status != "success":
		err = errors.New("the answer is not that of a Prometheus server")
	case len(answer.Warnings) > 0:
		err = fmt.Errorf("the answer may be partial, since the server warns: %.300q", answer.Warnings[0])
	case answer.IsPartial:
		err = errors.New("the server says that its answer is partial")
	}
	return answer.Data.ResultType, answer.Data.Result, err
}

func absolute(path string) string {
	if path[0] != '/' {
		return "/" + path
	}
	return path
}

// now reads the server's clock.
func (api promAPI) now() (time.Duration, error) {
	p, err := api.number("time()", 0)
	return p.at, err
}

// number evaluates a query that must give exactly one.
func (api promAPI) number(query string, at time.Duration) (point, error) {
	kind, result, err := api.ask(query, at)
	if err != nil {
		return point{}, err
	}
	if kind == model.ValScalar {
		var scalar model.Scalar
		err := json.Unmarshal(result, &scalar)
		return newPoint(scalar.Timestamp, scalar.Value), err
	}
	var vector []model.Sample
	switch {
	case kind != model.ValVector || json.Unmarshal(result, &vector) != nil:
		return point{}, fmt.Errorf("the query gives a %s, and must give one number", kind)
	case len(vector) == 0:
		return point{}, errors.New("the query's result is empty")
	case len(vector) > 1:
		return point{}, fmt.Errorf("the query gives %d series, and must give one: put sum() or max() around it", len(vector))
	case vector[0].Histogram != nil:
		return point{}, errors.New("the query gives a histogram, and must give one number")
	}
	return newPoint(vector[0].Timestamp, vector[0].Value), nil
}

// raw returns the samples that the server holds for a selector, by series. Unlike
// an instant query, it neither repeats an old value nor hides when one was scraped.
func (api promAPI) raw(selector string, from, to time.Duration) (map[string][]point, error) {
	_, result, err := api.ask(fmt.Sprintf("%s[%dms]", selector, max(1, (to-from).Milliseconds())), to)
	if err != nil {
		return nil, err
	}
	var matrix []model.SampleStream
	if err := json.Unmarshal(result, &matrix); err != nil {
		return nil, fmt.Errorf("the answer is not that of a Prometheus server: %w", err)
	}
	all := map[string][]point{}
	for _, series := range matrix {
		name := series.Metric.String()
		for _, pair := range series.Values {
			all[name] = append(all[name], newPoint(pair.Timestamp, pair.Value))
		}
	}
	return all, nil
}
