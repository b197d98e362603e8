package preflight

import (
	"maps"
	"net/url"
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/envproxy"
	"github.com/cachedrill/cachedrill/internal/base/facts"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/profile"
)

// describeProxies says how each HTTP server is reached, if the environment names a proxy.
func describeProxies(p *profile.Profile) facts.Section {
	section := facts.Section{Title: "Proxies"}
	if !envproxy.IsSet() || p.Shop != nil {
		return section
	}
	shown := map[string]bool{}
	add := func(label string, addresses ...string) {
		for _, address := range addresses {
			text := describeWayTo(p, address)
			if text != "" && !shown[label+text] {
				shown[label+text] = true
				section.Add(label, p.Secrets().Redact(text))
			}
		}
	}
	add("target", p.Target.URL)
	for _, name := range p.Target.ReadNames() {
		add("target", p.Target.Reads[name].URL)
	}
	for _, name := range p.Target.WriteNames() {
		add("target", p.Target.Writes[name].URL)
	}
	for _, name := range slices.Sorted(maps.Keys(p.Signals)) {
		add(name, p.Signals[name].Prometheus)
		add(name, p.Signals[name].Scrape...)
	}
	for _, step := range p.Chaos {
		add(step.Name, step.Toxiproxy, step.Through)
	}
	return section
}

// describeWayTo is empty for what is no HTTP address. Loading the profile has reported any mistake.
func describeWayTo(p *profile.Profile, address string) string {
	address, _ = template.Expand(address, p.Secrets().Env)
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" {
		return ""
	}
	proxy, _ := envproxy.For(u)
	if proxy == nil {
		return u.Scheme + "://" + u.Host + " directly"
	}
	return u.Scheme + "://" + u.Host + " through " + proxy.String()
}
