package testservers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

// PrometheusOptions says what a Prometheus server scrapes.
type PrometheusOptions struct {
	// Targets serve /metrics over plain HTTP, each at a host:port.
	Targets []string
	// Every is the scrape interval. The default is a second.
	Every time.Duration
}

// Prometheus is a server that scrapes a fixed list of targets.
type Prometheus struct {
	workspace *servers.Workspace
	port      int
}

// StartPrometheus returns once every target has been scraped. That takes over
// five seconds, since the server hands targets to its scrapers no sooner.
func StartPrometheus(ctx context.Context, options PrometheusOptions) (*Prometheus, error) {
	w, program, err := workspaceFor("prometheus", "prometheus")
	if err != nil {
		return nil, err
	}
	p := &Prometheus{workspace: w}
	if err := p.start(ctx, program, options); err != nil {
		return nil, errors.Join(fmt.Errorf("starting Prometheus: %w", err), w.Close())
	}
	return p, nil
}

func (p *Prometheus) start(ctx context.Context, program string, options PrometheusOptions) error {
	targets, _ := json.Marshal(options.Targets) // strings always encode
	config := fmt.Appendf(nil, "scrape_configs: [{job_name: app, scrape_interval: %dms, static_configs: [{targets: %s}]}]\n",
		cmp.Or(options.Every, time.Second).Milliseconds(), targets)
	if err := os.WriteFile(filepath.Join(p.workspace.Dir, "prometheus.yml"), config, 0o600); err != nil {
		return err
	}
	err := p.workspace.OnFreePorts(1, func(ports []int) error {
		p.port = ports[0]
		server, err := p.workspace.Start("prometheus", program,
			"--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+servers.Address(p.port))
		if err != nil {
			return err
		}
		return server.AwaitLog(ctx, "Server is ready to receive web requests")
	})
	if err != nil {
		return err
	}
	var up int
	err = servers.Poll(ctx, func() (_ bool, err error) {
		time.Sleep(100 * time.Millisecond)
		up, err = p.targetsUp(ctx)
		return up == len(options.Targets), err
	})
	if err != nil {
		return fmt.Errorf("%d of %d targets were scraped: %w", up, len(options.Targets), err)
	}
	return nil
}

func (p *Prometheus) targetsUp(ctx context.Context) (int, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.URL()+"/api/v1/query?query="+url.QueryEscape("up == 1"), http.NoBody)
	if err != nil {
		return 0, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	var answer struct{ Data struct{ Result []struct{} } }
	err = json.NewDecoder(response.Body).Decode(&answer)
	return len(answer.Data.Result), err
}

// URL is the server's address, without a path.
func (p *Prometheus) URL() string { return "http://" + servers.Address(p.port) }

// Close ends the server and removes its folder. It is safe to repeat.
func (p *Prometheus) Close() error { return p.workspace.Close() }
