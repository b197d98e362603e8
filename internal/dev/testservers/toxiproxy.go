package testservers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

// Toxiproxy is a Toxiproxy server, at first without proxies.
type Toxiproxy struct {
	// URL is that of its API.
	URL       string
	workspace *servers.Workspace
}

// StartToxiproxy starts a server on loopback.
func StartToxiproxy(ctx context.Context) (*Toxiproxy, error) {
	w, program, err := workspaceFor("toxiproxy-server", "toxiproxy")
	if err != nil {
		return nil, err
	}
	t := &Toxiproxy{workspace: w}
	err = w.OnFreePorts(1, func(ports []int) error {
		t.URL = "http://" + servers.Address(ports[0])
		p, err := w.Start("toxiproxy", program, "-host", servers.Loopback, "-port", strconv.Itoa(ports[0]))
		if err != nil {
			return err
		}
		// It logs that it is starting before it listens, and lives on if it cannot.
		return servers.Poll(ctx, func() (bool, error) {
			if !p.Alive() || strings.Contains(p.Output(), "finished with error") {
				return false, p.Failure()
			}
			_, err := t.Call(ctx, http.MethodGet, "/version", "")
			return err == nil, nil
		})
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting Toxiproxy: %w", err), w.Close())
	}
	return t, nil
}

// AddProxy puts a proxy in front of upstream, and returns the address where it listens.
func (t *Toxiproxy) AddProxy(ctx context.Context, name, upstream string) (string, error) {
	reply, err := t.Call(ctx, http.MethodPost, "/proxies", fmt.Sprintf(`{"name": %q, "listen": %q, "upstream": %q}`, name, servers.Address(0), upstream))
	if err != nil {
		return "", err
	}
	var proxy struct{ Listen string }
	err = json.Unmarshal(reply, &proxy)
	return proxy.Listen, err
}

// Call makes a request of the API, and returns the body of a successful reply.
func (t *Toxiproxy) Call(ctx context.Context, method, path, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, t.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s", method, path, reply)
	}
	return reply, err
}

// Close stops the server and removes its files.
func (t *Toxiproxy) Close() error { return t.workspace.Close() }
