package servers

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
	"syscall"
	"time"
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
	workspace *workspace
	port      int
}

// StartPrometheus returns once every target has been scraped. That takes over
// five seconds, since the server hands targets to its scrapers no sooner.
func StartPrometheus(ctx context.Context, options PrometheusOptions) (*Prometheus, error) {
	if err := supported(); err != nil {
		return nil, err
	}
	programs := find("prometheus")
	if len(programs) == 0 {
		return nil, errors.New("prometheus is not installed; " + installHint("prometheus", "prometheus", "prometheus"))
	}
	w, err := newWorkspace("prometheus", nil, syscall.SIGKILL)
	if err != nil {
		return nil, err
	}
	p := &Prometheus{workspace: w}
	if err := p.start(ctx, programs[0], options); err != nil {
		return nil, errors.Join(fmt.Errorf("starting Prometheus: %w", err), w.close())
	}
	return p, nil
}

func (p *Prometheus) start(ctx context.Context, program string, options PrometheusOptions) error {
	targets, _ := json.Marshal(options.Targets) // strings always encode
	config := fmt.Appendf(nil, "scrape_configs: [{job_name: app, scrape_interval: %dms, static_configs: [{targets: %s}]}]\n",
		cmp.Or(options.Every, time.Second).Milliseconds(), targets)
	if err := os.WriteFile(filepath.Join(p.workspace.dir, "prometheus.yml"), config, 0o600); err != nil {
		return err
	}
	err := p.workspace.onFreePorts(1, func(ports []int) error {
		p.port = ports[0]
		server, err := p.workspace.start("prometheus", program,
			"--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+address(p.port))
		if err != nil {
			return err
		}
		return server.awaitLog(ctx, "Server is ready to receive web requests")
	})
	if err != nil {
		return err
	}
	var up int
	err = poll(ctx, func() (_ bool, err error) {
		time.Sleep(10 * pollEvery)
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
func (p *Prometheus) URL() string { return "http://" + address(p.port) }

// Close ends the server and removes its folder. It is safe to repeat.
func (p *Prometheus) Close() error { return p.workspace.close() }
