package signals

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/prometheus/common/model"
)

// pastTimeout is long, since a query over hours may take a server a while, and no run waits for it.
const pastTimeout = time.Minute

// Past asks the Prometheus server for a query's values from one time to another. A bare selector gives the samples
// as they were scraped: at a step of its own, a counter would seem to move in jerks.
func (c Config) Past(env Env, query string, from, to time.Time, step time.Duration) ([]model.SampleStream, error) {
	endpoints, err := c.endpoints(env)
	if err != nil {
		return nil, err
	}
	api := promAPI{endpoints[0]}
	api.client.Timeout = pastTimeout
	defer api.client.CloseIdleConnections()
	seconds := func(n float64) []string { return []string{strconv.FormatFloat(n, 'f', 3, 64)} }
	moment := func(t time.Time) []string { return seconds(float64(t.UnixMilli()) / 1000) }
	if _, notBare := parseSelector(query); notBare == nil {
		return matrixOf(api.call("query", url.Values{"query": {fmt.Sprintf("%s[%dms]", query, to.Sub(from).Milliseconds())}, "time": moment(to)}))
	}
	return matrixOf(api.call("query_range", url.Values{"query": {query}, "start": moment(from), "end": moment(to), "step": seconds(step.Seconds())}))
}

// ReadPast reads a saved answer to a range query, or its bare result as promtool prints it.
func ReadPast(text []byte) ([]model.SampleStream, error) {
	if bytes.HasPrefix(text, []byte("[")) {
		return matrixOf(model.ValMatrix, text, nil)
	}
	return matrixOf(readAnswer(bytes.NewReader(text), http.StatusOK))
}

func matrixOf(kind model.ValueType, result json.RawMessage, err error) ([]model.SampleStream, error) {
	if err != nil {
		return nil, err
	}
	if kind != model.ValMatrix {
		return nil, errors.New("the answer is of one moment; ask /api/v1/query_range, and not /api/v1/query")
	}
	var matrix []model.SampleStream
	if err := json.Unmarshal(result, &matrix); err != nil {
		return nil, fmt.Errorf("the answer is not that of a Prometheus server: %w", err)
	}
	return matrix, nil
}
