package starter

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/profiles/builtin"
	"github.com/cachedrill/cachedrill/workloads"
)

// Placeholders lie outside loopback, so that nothing runs until they are replaced or allowed.
const (
	placeholderURL      = "https://staging.shop.example"
	placeholderCache    = `{url: "redis://cache.staging.example:6379", key: "product:{${id}}"}`
	placeholderDatabase = `{primary: "postgres://drill@primary.staging.example/shop", replica: "postgres://drill@replica.staging.example/shop"}`
)

// plainURL can stand in YAML as it is.
var plainURL = regexp.MustCompile(`^https?://[\w.-]+(:\d+)?$`)

// FromDrill returns a built-in drill's workloads, faults and bounds as a profile for
// another system. If the draft was learnt from a reply, its route and keys are used.
func FromDrill(name string, learnt *Draft) ([]byte, error) {
	text, err := builtin.YAML(name)
	if err != nil {
		return nil, err
	}
	drill, err := profile.Parse(name, text, profile.Options{})
	if err != nil {
		return nil, err
	}
	c := &conversion{drill: drill, learnt: learnt, out: &yaml.Node{Kind: yaml.MappingNode}}
	c.source, c.shopKeys = c.parse(string(text)), c.parse(drill.ShopKeys(placeholderURL, "").YAML())
	if learnt != nil && plainURL.MatchString(learnt.URL) {
		c.shopKeys = c.parse(drill.ShopKeys(learnt.URL, "").YAML())
	}
	c.carry("version", "name", "description", "duration")
	c.target()
	c.keys()
	c.servers()
	c.signals()
	c.translateFaults()
	c.carry("personas", "warm_up", "workloads", "chaos", "assertions", "abort")
	c.out.HeadComment = fmt.Sprintf("The drill %s, for a system of your own. Its rates, times and bounds suit a small shop:\n"+
		"\"cachedrill show %[1]s\" has that shop's settings. Scale them to your TTL, keys and database.", name)
	if learnt != nil {
		c.out.HeadComment = strings.Join(append([]string{c.out.HeadComment}, learnt.Questions...), "\nQUESTION: ")
	}

	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err = errors.Join(c.err, encoder.Encode(c.out), encoder.Close())
	return out.Bytes(), err
}

// conversion builds out from the drill's own text and the keys that reach the shop.
type conversion struct {
	drill                 *profile.Profile
	learnt                *Draft
	source, shopKeys, out *yaml.Node
	err                   error
}

func (c *conversion) parse(text string) *yaml.Node {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		c.err = errors.Join(c.err, err)
		return &yaml.Node{Kind: yaml.MappingNode}
	}
	return document.Content[0]
}

func (c *conversion) carry(keys ...string) {
	for _, key := range keys {
		if value := get(c.source, key); value != nil {
			put(c.out, key, value, "")
		}
	}
}

// target keeps the shop's routes that the drill uses, as examples to correct.
func (c *conversion) target() {
	var reads, writes []string
	for i, w := range c.drill.Workloads {
		reads, writes = append(reads, w.Read, w.ReadBack), append(writes, w.Write)
		// Only a shop profile may leave out which of several routes it means.
		if item := get(c.source, "workloads").Content[i]; w.Writes() {
			put(item, "write", c.parse(w.Write), "")
		} else {
			put(item, "read", c.parse(w.Read), "")
		}
	}
	if slices.Contains(writes, "create") || slices.Contains(writes, "delete") {
		writes = append(writes, "create", "delete") // each takes the other back
	}
	target := get(c.shopKeys, "target")
	keepUsed(get(target, "writes"), writes)
	if len(get(target, "writes").Content) == 0 {
		remove(target, "writes")
	}
	keepUsed(get(target, "reads"), append(reads, scalarsIn(get(target, "writes"))...))
	comment := "These are the reference shop's routes. Put in your own."
	if c.learnt != nil {
		comment = "The route product is from your reply. Any other is the reference shop's: put in your own."
		c.useLearntRoute(target)
	}
	put(c.out, "target", target, comment)
}

func (c *conversion) useLearntRoute(target *yaml.Node) {
	text, err := c.learnt.Profile()
	c.err = errors.Join(c.err, err)
	own := get(c.parse(string(text)), "target")
	stripComments(own)
	for _, key := range []string{"url", "tls", "headers", "sessions"} {
		if value := get(own, key); value != nil {
			put(target, key, value, "")
		}
	}
	route, shops := get(get(own, "reads"), "item"), get(get(target, "reads"), "product")
	if shops == nil {
		return
	}
	if client := get(shops, "headers"); slices.ContainsFunc(c.drill.Workloads, func(w workloads.Workload) bool { return w.Client != "" }) {
		put(route, "headers", client, "Put in how your service tells clients apart.")
	}
	// A field that the drill's bounds need, and the reply did not reveal, stays as an example.
	for key, needed := range map[string]bool{"value": get(target, "writes") != nil, "hit": c.drill.HasAssertionOn(metric.HitRatio.Name), "degraded": c.drill.HasAssertionOn(metric.DegradedRatio.Name)} {
		if get(route, key) != nil || !needed {
			remove(shops, key)
		}
	}
	for _, key := range []string{"value", "hit", "degraded"} {
		if example := get(shops, key); example != nil {
			put(route, key, example, "Your reply did not reveal this.")
		}
	}
	put(get(target, "reads"), "product", route, "")
}

func (c *conversion) keys() {
	const comment = "Every one of these must exist, most popular first. For a list, use {file: ids.csv, column: id}."
	d := c.learnt
	switch {
	case d == nil && get(c.source, "keys") != nil:
		put(c.out, "keys", get(c.source, "keys"), comment)
		return
	case d == nil:
		put(c.out, "keys", c.parse(c.drill.Keys.String()), comment)
		return
	case d.KeyFile != "":
		put(c.out, "keys", c.parse("{file: "+yamlText(d.KeyFile)+"}"), comment)
	default:
		put(c.out, "keys", c.parse(fmt.Sprintf("{count: %d, format: %s}", d.Count, yamlText(d.Format))), comment)
	}
	// The one id that is known to exist stands in for each that the drill names.
	for _, list := range []string{"workloads", "chaos"} {
		for _, item := range children(get(c.source, list)) {
			if get(item, "malformed") != nil {
				put(item, "malformed", c.parse("[length, alphabet]"), "") // the flaws that ids of any kind can have
			}
			for _, key := range []string{"key", "keys", "shard_of"} {
				if slices.ContainsFunc(scalarsIn(get(item, key)), c.inCatalog) {
					put(item, key, c.parse(strconv.Quote(d.ID)), "")
				}
			}
		}
	}
}

func (c *conversion) inCatalog(id string) bool {
	_, exists := c.drill.Catalog().Rank(id)
	return exists
}

func (c *conversion) servers() {
	needs := func(has func(fault.Resources) bool) bool {
		return slices.ContainsFunc(c.drill.Chaos, func(s fault.Step) bool { return has(s.Needs()) })
	}
	if c.drill.HasAssertionOn(metric.ShardShare.Name) || needs(func(n fault.Resources) bool { return n.Cache }) {
		put(c.out, "cache", c.parse(placeholderCache), "Your cache, and a key's name in it.")
	}
	if needs(func(n fault.Resources) bool { return n.Database }) {
		put(c.out, "database", c.parse(placeholderDatabase), "Your database. Give a password as ${env:NAME}.")
	}
}

func (c *conversion) signals() {
	signals := get(c.shopKeys, "signals")
	remove(signals, "shard_share") // another system's comes from its cache
	var used []string
	for _, a := range c.drill.Assertions {
		used = append(used, a.Metric)
	}
	keepUsed(signals, used)
	if len(signals.Content) > 0 {
		put(c.out, "signals", signals, "These are the reference shop's counters. Put in the ones that your service keeps.")
	}
}

// translateFaults gives the faults that only the shop can do by itself commands to fill in.
func (c *conversion) translateFaults() {
	for i, item := range children(get(c.source, "chaos")) {
		step := c.drill.Chaos[i]
		script := "./" + strings.ReplaceAll(step.Name, " ", "-") + ".sh"
		switch needs := step.Needs(); {
		case needs.Shop:
			keepUsed(item, []string{"name", "at", "for", "recover"})
			put(item, "type", c.parse("exec"), "")
			put(item, "run", c.parse("["+script+", start]"), "Write this script to bring about: "+step.Type+".")
			put(item, "undo", c.parse("["+script+", stop]"), "")
			put(item, "check", c.parse("["+script+", status]"), "It must succeed only while the fault is in force.")
		case needs.Processes:
			put(item, "run", c.parse("[docker, kill, cache-1]"), "Put in how to stop and start that shard.")
			put(item, "undo", c.parse("[docker, start, cache-1]"), "")
		default:
			continue
		}
		item.Style = 0
	}
}

// These helpers treat a nil node as empty.

func children(n *yaml.Node) []*yaml.Node {
	if n == nil {
		return nil
	}
	return n.Content
}

func indexOf(mapping *yaml.Node, key string) int {
	for i := 0; i < len(children(mapping)); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

func get(mapping *yaml.Node, key string) *yaml.Node {
	if at := indexOf(mapping, key); at >= 0 {
		return mapping.Content[at+1]
	}
	return nil
}

// put replaces the key's value, or adds the key at the end with a comment above it.
func put(mapping *yaml.Node, key string, value *yaml.Node, comment string) {
	if at := indexOf(mapping, key); at >= 0 {
		mapping.Content[at+1] = value
		return
	}
	mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key, HeadComment: comment}, value)
}

func remove(mapping *yaml.Node, key string) {
	if at := indexOf(mapping, key); at >= 0 {
		mapping.Content = slices.Delete(mapping.Content, at, at+2)
	}
}

// keepUsed removes the keys that are neither named, nor named in turn by one that stays.
func keepUsed(mapping *yaml.Node, names []string) {
	for _, name := range slices.Clone(names) {
		if value := get(mapping, name); value != nil && value.Kind == yaml.MappingNode {
			names = append(names, scalarsIn(value)...)
		}
	}
	for i := len(mapping.Content) - 2; i >= 0; i -= 2 {
		if key := mapping.Content[i].Value; !slices.Contains(names, key) {
			remove(mapping, key)
		}
	}
}

// scalarsIn lists the values under n, without the keys.
func scalarsIn(n *yaml.Node) []string {
	if n != nil && n.Kind == yaml.ScalarNode {
		return []string{n.Value}
	}
	var all []string
	for i, child := range children(n) {
		if n.Kind != yaml.MappingNode || i%2 == 1 {
			all = append(all, scalarsIn(child)...)
		}
	}
	return all
}

func stripComments(n *yaml.Node) {
	n.HeadComment, n.LineComment, n.FootComment = "", "", ""
	for _, child := range n.Content {
		stripComments(child)
	}
}
