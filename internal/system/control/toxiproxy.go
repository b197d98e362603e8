package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/template"
)

// Toxic names one toxic of one proxy in a Toxiproxy server.
type Toxic struct {
	// Server is the URL of Toxiproxy's API. It may hold ${env:NAME}.
	Server string `json:"server"`
	Proxy  string `json:"proxy"`
	Name   string `json:"name"`
}

var errNotInToxiproxy = errors.New("not found")

// toxiproxyClient takes neither a proxy nor a redirect, which would reach a host that was not allowed.
var toxiproxyClient = &http.Client{
	Timeout:       5 * time.Second,
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// ToxiproxyHost refuses what could not be saved in an Undo and checked against --allow.
func ToxiproxyHost(server string) (string, error) {
	u, err := url.Parse(server)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.ContainsAny(server, "?#") {
		return "", errors.New("this is not the address of Toxiproxy's API; write it without a password or query, as in http://localhost:8474")
	}
	return u.Hostname(), nil
}

// Expanded returns the toxic with ${env:NAME} filled into its server's address, and that host. It must not be saved.
func (t Toxic) Expanded(env func(string) (string, error)) (_ *Toxic, host string, err error) {
	if env == nil {
		env = func(name string) (string, error) {
			return "", fmt.Errorf("there is no environment to take %s from", name)
		}
	}
	t.Server, err = template.Expand(t.Server, env)
	if err == nil {
		host, err = ToxiproxyHost(t.Server)
	}
	return &t, host, err
}

// ToxiproxyHosts has the host of a server whose address may hold ${env:NAME}, unless the address is empty.
func ToxiproxyHosts(server string, env func(string) (string, error)) ([]string, error) {
	if server == "" {
		return nil, nil
	}
	_, host, err := Toxic{Server: server}.Expanded(env)
	if err != nil {
		return nil, err
	}
	return []string{host}, nil
}

// ProxyURL is the proxy's address in the API.
func (t *Toxic) ProxyURL() string {
	return strings.TrimRight(t.Server, "/") + "/proxies/" + url.PathEscape(t.Proxy)
}

// URL is the toxic's address in the API.
func (t *Toxic) URL() string { return t.ProxyURL() + "/toxics/" + url.PathEscape(t.Name) }

// CheckProxy makes sure that the proxy exists and is enabled, and returns the address of the server behind it.
func (t *Toxic) CheckProxy() (upstream string, err error) {
	reply, err := t.call(http.MethodGet, t.ProxyURL(), nil)
	var proxy struct {
		Enabled  *bool
		Upstream string
	}
	switch {
	case errors.Is(err, errNotInToxiproxy):
		return "", fmt.Errorf("there is no proxy %q in Toxiproxy; create it, or see toxiproxy-cli list", t.Proxy)
	case err != nil:
		return "", fmt.Errorf("%w; check toxiproxy, and that the server is up", err)
	case json.Unmarshal(reply, &proxy) != nil || proxy.Enabled == nil:
		return "", errors.New("the answer is not Toxiproxy's; point toxiproxy at the API, which is on port 8474 by default")
	case !*proxy.Enabled:
		return "", fmt.Errorf("the proxy %q is disabled; enable it", t.Proxy)
	default:
		return proxy.Upstream, nil
	}
}

// Add puts the toxic on every reply that crosses the proxy.
func (t *Toxic) Add(kind string, attributes map[string]int64) error {
	body, err := json.Marshal(struct {
		Name       string           `json:"name"`
		Type       string           `json:"type"`
		Stream     string           `json:"stream"`
		Attributes map[string]int64 `json:"attributes"`
	}{t.Name, kind, "downstream", attributes})
	if err == nil {
		_, err = t.call(http.MethodPost, t.ProxyURL()+"/toxics", body)
	}
	return err
}

// remove succeeds only when Toxiproxy says that it has no such toxic.
func (t *Toxic) remove(env func(string) (string, error)) error {
	api, _, err := t.Expanded(env)
	if err != nil {
		return err
	}
	err = api.drain()
	if err == nil {
		_, err = api.call(http.MethodDelete, api.URL(), nil)
	}
	if err == nil {
		_, err = api.call(http.MethodGet, api.URL(), nil)
	}
	switch {
	case errors.Is(err, errNotInToxiproxy):
		return nil
	case err == nil:
		return errors.New("the removal was accepted, but Toxiproxy still has the toxic")
	default:
		return err
	}
}

// drain lets through what a slowing toxic holds. Removing it at once would lock the whole
// proxy for five seconds on each reply that is held for a client that has hung up.
func (t *Toxic) drain() error {
	const drainTime = 200 * time.Millisecond
	reply, err := t.call(http.MethodGet, t.URL(), nil)
	if err != nil {
		return err
	}
	// A timeout toxic has dropped data, so its connections must close and not carry on.
	var toxic struct{ Type string }
	if json.Unmarshal(reply, &toxic) == nil && (toxic.Type == "latency" || toxic.Type == "bandwidth") {
		// Raising a bandwidth toxic's rate instead can crash Toxiproxy. If this is refused, the removal may still work.
		if _, err := t.call(http.MethodPost, t.URL(), []byte(`{"toxicity": 0}`)); err == nil {
			time.Sleep(drainTime)
		}
	}
	return nil
}

func (t *Toxic) byHand() string {
	line := command.Line{"curl", "-X", http.MethodDelete, t.URL()}.String()
	if strings.Contains(t.Server, "${env:") {
		return "with each ${env:NAME} filled in, run: " + line
	}
	return "run: " + line
}

func (t *Toxic) call(method, address string, body []byte) ([]byte, error) {
	const longestReply = 1 << 20
	request, err := http.NewRequestWithContext(context.Background(), method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := toxiproxyClient.Do(request)
	if os.IsTimeout(err) {
		// It can deadlock if a toxic changes just as it fails to write to a client (Shopify/toxiproxy#558).
		return nil, fmt.Errorf("no answer from Toxiproxy: %w; if it has locked up, restart it, which removes every toxic", err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot reach Toxiproxy: %w", err)
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, longestReply))
	if err != nil || response.StatusCode/100 == 2 {
		return reply, err
	}
	// A 404 from anything in front of Toxiproxy does not mean that the toxic is gone.
	var refusal struct{ Error string }
	if json.Unmarshal(reply, &refusal) != nil || refusal.Error == "" {
		return nil, fmt.Errorf("%s answered with status %d", t.Server, response.StatusCode)
	}
	if refusal.Error == "proxy not found" || refusal.Error == "toxic not found" {
		return nil, errNotInToxiproxy
	}
	return nil, fmt.Errorf("refused by Toxiproxy: %q", refusal.Error)
}
