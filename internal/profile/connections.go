package profile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// connectionKeys are all that undoing needs of a profile.
var connectionKeys = []string{"target", "cache", "database"}

// Columns is a key file's columns, by rank.
type Columns interface {
	Columns() []string
	AppendColumn(dst []byte, rank int64, column int) []byte
}

// ConnectionsYAML returns the keys that reach the system: masked, for the journal, and whole, with typed credentials left in.
func (p *Profile) ConnectionsYAML() (masked, whole string, err error) {
	maskedUndos, wholeUndos := p.undoCommandsYAML()
	if p.Shop != nil {
		shop := p.ShopKeys(unstartedShop, "").YAML() // undoing needs a target, though it will not contact this one
		return maskedUndos + shop, wholeUndos + shop, nil
	}
	keys, mask := slices.Clone(connectionKeys), p.masker(nil)
	if p.restoresAsPersona() {
		keys, mask = append(keys, "personas"), p.masker(p.privateTexts())
	}
	if len(p.catalog.Columns()) > 0 {
		keys = append(keys, "keys") // the journal leaves any credentials in the key file
	}
	kept := p.document.Only(keys)
	maskedText, err := kept.Render(mask)
	if err != nil {
		return "", "", err
	}
	wholeText, err := kept.Render(nil)
	return string(maskedText) + maskedUndos, string(wholeText) + wholeUndos, err
}

// ParseConnections reads what ConnectionsYAML wrote for a profile in dir. The result can reach
// the system, but has no catalog or workloads to run.
func ParseConnections(dir, text string, columns Columns, options Options) (*Profile, error) {
	document, err := yamldoc.Parse(filepath.Join(dir, "(the run's profile)"), []byte(text))
	if err != nil {
		return nil, err
	}
	options.Secrets = cmp.Or(options.Secrets, &secrets.Registry{})
	p := &Profile{document: document, options: options, columns: columns}
	l := &loader{Profile: p}
	if err := l.applyOverrides(dir); err != nil {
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
		p.Personas[name] = target.Persona{Headers: persona.Headers, Session: persona.Session} // undoing searches no reply
	}
	if p.Target == nil {
		return nil, fmt.Errorf("%s: the run's profile has no target", dir)
	}
	if err := l.resolveTarget(); err != nil {
		// A masked password makes nonsense of an address.
		return nil, cmp.Or(p.RequireCredentials("target.url"), p.Locate(err))
	}
	return p, nil
}

// undoCommand is a step's undo that has a credential typed into it. The journal's copy is masked,
// so the whole one travels with the keys that reach the system, where --set can also supply it.
type undoCommand struct {
	Name string       `yaml:"name" json:"name"`
	Undo command.Line `yaml:"undo" json:"undo"`
}

// MaskCommand returns a step's command as it may be saved.
func (p *Profile) MaskCommand(line command.Line) command.Line {
	return p.masker(nil)([]string{"chaos", "step", "undo"}, line)
}

// undoCommandsYAML returns what ParseConnections needs of the undo commands: as it may be saved,
// and with the typed credentials left in. Both are empty unless a command has one.
func (p *Profile) undoCommandsYAML() (masked, whole string) {
	var maskedSteps, wholeSteps []undoCommand
	for _, step := range p.Chaos {
		line := p.MaskCommand(step.Undo)
		if !slices.Equal(line, step.Undo) {
			maskedSteps, wholeSteps = append(maskedSteps, undoCommand{step.Name, line}), append(wholeSteps, undoCommand{step.Name, step.Undo})
		}
	}
	if len(wholeSteps) == 0 {
		return "", ""
	}
	block := func(steps []undoCommand) string {
		text, _ := json.Marshal(steps) // strings always marshal
		return "chaos: " + string(text) + "\n"
	}
	return block(maskedSteps), block(wholeSteps)
}

// UnmaskUndo takes a step's undo command as the journal has it, and puts its credentials back in.
// p comes from ParseConnections. The error says what to give again.
func (p *Profile) UnmaskUndo(step string, saved command.Line) (command.Line, error) {
	step = results.RepeatedName(step)
	at := slices.IndexFunc(p.undoCommands, func(c undoCommand) bool { return c.Name == step })
	if at < 0 {
		return saved, nil
	}
	return p.undoCommands[at].Undo, p.RequireCredentials("chaos." + step + ".undo")
}

// RequireCredentials refuses to go on if a value at or below one of the paths was masked when it was saved.
// Sent as it is, the mask would fail a login at best, and at worst be stored in place of a password.
func (p *Profile) RequireCredentials(paths ...string) error {
	var missing []error
	p.document.Walk(func(steps, values []string) {
		path := strings.Join(steps, ".")
		if !slices.ContainsFunc(paths, func(wanted string) bool { return strings.HasPrefix(path+".", wanted+".") }) {
			return
		}
		for i, value := range values {
			if !strings.Contains(value, secrets.Mask) {
				continue
			}
			key := path
			if len(values) > 1 {
				key += "." + strconv.Itoa(i)
			}
			quoted, _ := json.Marshal(value) // a string always marshals
			missing = append(missing, fmt.Errorf("a credential that was typed into the profile was not saved; give it again, in place of %s, with --set %s",
				secrets.Mask, command.Line{key + "=" + string(quoted)}))
		}
	})
	return errors.Join(missing...)
}

// UnmaskCells replaces the masked cells of a journal's key with those of the key file, which is opened when the first is needed.
func (p *Profile) UnmaskCells(id string, cells []string) error {
	if !slices.Contains(cells, secrets.Mask) {
		return nil
	}
	const why = "its requests take a credential from the key file, which the journal does not keep"
	if p.keyFile == nil {
		return fmt.Errorf("%s; name the file with --set keys.file=PATH", why)
	}
	catalog, err := p.keyFile()
	if err != nil {
		return fmt.Errorf("%s: %w; put it back, or name it with --set keys.file=PATH", why, err)
	}
	rank, listed := catalog.Rank(id)
	for i, name := range p.columns.Columns() {
		if cells[i] != secrets.Mask {
			continue
		}
		column := slices.Index(catalog.Columns(), name)
		if !listed || column < 0 {
			return fmt.Errorf("%s, and that file no longer has the column %s of %q; name the run's with --set keys.file=PATH", why, name, id)
		}
		cells[i] = string(catalog.AppendColumn(nil, rank, column))
		p.Secrets().Add(cells[i])
	}
	return nil
}

// refuseMaskedWrites stops a run's saved profile, when it is run again, from writing the mask, or logging in with it, in place of a credential.
func (l *loader) refuseMaskedWrites() error {
	return errors.Join(
		problem.Under("target.writes", l.RequireCredentials("target.writes")),
		problem.Under("target.sessions", l.RequireCredentials("target.sessions")),
	)
}

// WithPersonas returns a copy of a result of ParseConnections that has only the named personas. An error beside
// it says why one of them cannot be sent: a restore without its login could succeed on somebody else's data.
func (p *Profile) WithPersonas(names []string) (*Profile, error) {
	only := *p
	only.Personas = maps.Clone(p.Personas)
	maps.DeleteFunc(only.Personas, func(name string, _ target.Persona) bool { return !slices.Contains(names, name) })
	return &only, only.checkLogins(names)
}

func (p *Profile) checkLogins(names []string) error {
	for _, name := range names {
		persona, known := p.Personas[name]
		if name != "" && !known {
			return fmt.Errorf("the run's profile has no persona %q; restore its keys by hand", name)
		}
		for header, value := range persona.Headers {
			if strings.Contains(value, secrets.Mask) {
				return fmt.Errorf("the login of %s was not saved; give it with --set personas.%[1]s.headers.%s=VALUE", name, header)
			}
		}
	}
	return problem.Under("personas", p.Personas.Validate(p.Target, p.TargetInputs()))
}
