package drivers

import (
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/system/valkeyctl"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/internal/target/httptarget"
	"github.com/cachedrill/cachedrill/internal/target/valkeytarget"
)

type httpTarget struct{}

func (httpTarget) Check(c *target.Config, inputs target.Inputs) error {
	return httptarget.Check(c, inputs)
}

func (httpTarget) Hosts(c *target.Config, inputs target.Inputs) ([]string, error) {
	client, err := httptarget.New(c, inputs)
	return client.Hosts(), err
}

func (httpTarget) Open(c *target.Config, options driver.TargetOptions) (target.Target, string, error) {
	client, err := httptarget.New(c, options.Inputs)
	if err == nil {
		err = client.Start()
	}
	if err != nil {
		client.Close()
		return nil, "", err
	}
	return client, strings.Join(client.Origins(), ", "), nil
}

type valkeyTarget struct{}

func (valkeyTarget) Check(c *target.Config, _ target.Inputs) error { return c.CheckLimits() }

func (valkeyTarget) Hosts(c *target.Config, inputs target.Inputs) ([]string, error) {
	url, err := template.Expand(c.URL, inputs.Env)
	if err != nil {
		return nil, problem.Under("url", err)
	}
	return valkeyctl.Driver{}.Hosts(driver.CacheConfig{URL: url})
}

func (valkeyTarget) Open(c *target.Config, options driver.TargetOptions) (target.Target, string, error) {
	url, err := template.Expand(c.URL, options.Env)
	if err != nil {
		return nil, "", problem.Under("url", err)
	}
	server := driver.CacheConfig{URL: url, TLS: c.TLS}
	client, err := valkeytarget.Open(c, valkeytarget.Options{Server: server, Env: options.Env, Written: options.Written, Seed: options.Seed})
	if err != nil {
		return nil, "", err
	}
	return client, client.String(), nil
}
