// Package toxiproxy adds and removes toxics through Toxiproxy's API. The official
// client is not used: it follows redirects, which would get round --allow.
package toxiproxy

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/envproxy"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

var errNotFound = errors.New("not found")

// httpClient follows no redirect, which would reach a host that was not allowed.
var httpClient = &http.Client{
	Timeout:       5 * time.Second,
	Transport:     &http.Transport{DisableKeepAlives: true, Proxy: envproxy.ForRequest},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Client is a control.Toxiproxy.
type Client struct{}

// CheckProxy makes sure that the proxy exists and is enabled.
func (Client) CheckProxy(t control.Toxic) (none control.Proxy, err error) {
	reply, err := call(t, http.MethodGet, t.ProxyURL(), nil)
	var proxy struct {
		Enabled *bool
		control.Proxy
	}
	switch {
	case errors.Is(err, errNotFound):
		return none, fmt.Errorf("there is no proxy %q in Toxiproxy; create it, or see toxiproxy-cli list", t.Proxy)
	case err != nil:
		return none, fmt.Errorf("%w; check toxiproxy, and that the server is up", err)
	case json.Unmarshal(reply, &proxy) != nil || proxy.Enabled == nil:
		return none, errors.New("the answer is not Toxiproxy's; point toxiproxy at the API, which is on port 8474 by default")
	case !*proxy.Enabled:
		return none, fmt.Errorf("the proxy %q is disabled; enable it", t.Proxy)
	default:
		return proxy.Proxy, nil
	}
}

// Add puts the toxic on every reply that crosses the proxy.
func (Client) Add(t control.Toxic, kind string, attributes map[string]int64) error {
	body, err := json.Marshal(struct {
		Name       string           `json:"name"`
		Type       string           `json:"type"`
		Stream     string           `json:"stream"`
		Attributes map[string]int64 `json:"attributes"`
	}{t.Name, kind, "downstream", attributes})
	if err == nil {
		_, err = call(t, http.MethodPost, t.ProxyURL()+"/toxics", body)
	}
	return err
}

// Changed says how the toxic is no longer as Add made it, or "" if it is.
func (Client) Changed(t control.Toxic, attributes map[string]int64) (string, error) {
	reply, err := call(t, http.MethodGet, t.ProxyURL(), nil)
	if errors.Is(err, errNotFound) {
		return "Toxiproxy no longer has the proxy", nil
	}
	var proxy struct {
		Enabled bool
		Toxics  []struct {
			Name       string
			Toxicity   float64
			Attributes map[string]any
		}
	}
	if err == nil {
		err = json.Unmarshal(reply, &proxy)
	}
	if err != nil {
		return "", err
	}
	if !proxy.Enabled {
		return "the proxy has been disabled", nil
	}
	for _, toxic := range proxy.Toxics {
		if toxic.Name != t.Name {
			continue
		}
		same := toxic.Toxicity == 1
		for name, value := range attributes {
			same = same && toxic.Attributes[name] == float64(value)
		}
		if !same {
			return "someone has changed the toxic", nil
		}
		return "", nil
	}
	return "Toxiproxy no longer has the toxic", nil
}

// Remove succeeds only when Toxiproxy says that it has no such toxic.
func (Client) Remove(t control.Toxic) error {
	err := drain(t)
	if err == nil {
		_, err = call(t, http.MethodDelete, t.URL(), nil)
	}
	if err == nil {
		_, err = call(t, http.MethodGet, t.URL(), nil)
	}
	switch {
	case errors.Is(err, errNotFound):
		return nil
	case err == nil:
		return errors.New("the removal was accepted, but Toxiproxy still has the toxic")
	default:
		return err
	}
}

// drain lets through what a slowing toxic holds. Removing it at once would lock the whole
// proxy for five seconds on each reply that is held for a client that has hung up.
func drain(t control.Toxic) error {
	const drainTime = 200 * time.Millisecond
	reply, err := call(t, http.MethodGet, t.URL(), nil)
	if err != nil {
		return err
	}
	// A timeout toxic has dropped data, so its connections must close and not carry on.
	var toxic struct{ Type string }
	if json.Unmarshal(reply, &toxic) == nil && (toxic.Type == "latency" || toxic.Type == "bandwidth") {
		// Raising a bandwidth toxic's rate instead can crash Toxiproxy. If this is refused, the removal may still work.
		if _, err := call(t, http.MethodPost, t.URL(), []byte(`{"toxicity": 0}`)); err == nil {
			time.Sleep(drainTime)
		}
	}
	return nil
}

func call(t control.Toxic, method, address string, body []byte) ([]byte, error) {
	const maxReply = 1 << 20
	request, err := http.NewRequestWithContext(context.Background(), method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := httpClient.Do(request)
	if os.IsTimeout(err) {
		// It can deadlock if a toxic changes just as it fails to write to a client (Shopify/toxiproxy#558).
		return nil, fmt.Errorf("no answer from Toxiproxy: %w; if it has locked up, restart it, which removes every toxic", err)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot reach Toxiproxy: %w", err)
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	if err != nil || response.StatusCode/100 == 2 {
		return reply, err
	}
	// A 404 from anything in front of Toxiproxy does not mean that the toxic is gone.
	var refusal struct{ Error string }
	if json.Unmarshal(reply, &refusal) != nil || refusal.Error == "" {
		return nil, fmt.Errorf("%s answered with status %d", t.Server, response.StatusCode)
	}
	if refusal.Error == "proxy not found" || refusal.Error == "toxic not found" {
		return nil, errNotFound
	}
	return nil, fmt.Errorf("refused by Toxiproxy: %q", refusal.Error)
}
