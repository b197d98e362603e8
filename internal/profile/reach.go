package profile

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/workloads"
)

// reachKeys are all that undoing needs of a profile.
var reachKeys = []string{"target", "cache", "database"}

// Columns is a key file's columns, by rank.
type Columns interface {
	Columns() []string
	AppendColumn(dst []byte, rank int64, column int) []byte
}

// Dir is the folder that the profile's paths and commands start from.
func (p *Profile) Dir() string { return p.document.Dir() }

// ConnectionsYAML returns the keys that reach the system: as they may be saved, and with typed credentials left in.
func (p *Profile) ConnectionsYAML() (masked, whole string, err error) {
	maskedUndos, wholeUndos := p.UndoCommandsYAML()
	if p.Shop != nil {
		shop := p.ShopKeys(unstartedShop, "").YAML() // undoing needs a target, though it will not contact this one
		return maskedUndos + shop, wholeUndos + shop, nil
	}
	keys, mask := slices.Clone(reachKeys), p.masker(nil)
	if p.restoresAsPersona() {
		keys, mask = append(keys, "personas"), p.masker(p.privateTexts())
	}
	if len(p.catalog.Columns()) > 0 {
		keys = append(keys, "keys") // the journal leaves any credentials in the key file
	}
	reach := p.document.Only(keys)
	maskedText, err := reach.Render(mask)
	if err != nil {
		return "", "", err
	}
	wholeText, err := reach.Render(nil)
	return string(maskedText) + maskedUndos, string(wholeText) + wholeUndos, err
}

// ParseConnections reads what ReachYAML wrote for a profile in dir. The result can reach
// the system, but has no catalog or workloads to run.
func ParseConnections(dir, text string, columns Columns, options Options) (*Profile, error) {
	document, err := yamldoc.Parse(filepath.Join(dir, "(the run's profile)"), []byte(text))
	if err != nil {
		return nil, err
	}
	options.Secrets = cmp.Or(options.Secrets, &secrets.Registry{})
	p := &Profile{document: document, options: options, columns: columns}
	if err := p.applyOverrides(dir); err != nil {
		return nil, err
	}
	var saved struct {
		Connections `yaml:",inline"`
		Personas    target.Personas `yaml:"personas"`
		Chaos       []undoCommand   `yaml:"chaos"`
		Keys        *workloads.Keys `yaml:"keys"`
	}
	if err := yamldoc.Decode(document, &saved); err != nil {
		return nil, p.Locate(err)
	}
	p.Connections, p.Personas, p.undoCommands, p.Keys = saved.Connections, saved.Personas, saved.Chaos, saved.Keys
	if p.Keys != nil {
		p.keyFile = sync.OnceValues(p.Keys.Open)
	}
	for name, persona := range p.Personas {
		p.Personas[name] = target.Persona{Headers: persona.Headers} // undoing searches no reply
	}
	if p.Target == nil {
		return nil, fmt.Errorf("%s: the run's profile has no target", dir)
	}
	if err := p.resolveTarget(); err != nil {
		// A masked password makes nonsense of an address.
		return nil, cmp.Or(p.RequireCredentials("target.url"), p.Locate(err))
	}
	return p, nil
}

// Runner runs the profile's commands. The caller must have the user's permission.
func (p *Profile) Runner() *command.Runner {
	return &command.Runner{Dir: p.Dir(), Env: p.Secrets().Env}
}

// Commands returns every command that the profile would run, by key.
func (p *Profile) Commands() map[string]command.Line {
	all := map[string]command.Line{}
	for key, line := range p.Target.Commands() {
		all["target."+key] = line
	}
	for i, step := range p.Chaos {
		for key, line := range step.Commands() {
			all[fmt.Sprintf("chaos.%d.%s", i, key)] = line
		}
	}
	return all
}
