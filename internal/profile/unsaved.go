package profile

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
)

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

// UndoCommandsYAML returns what ParseReach needs of the undo commands: as it may be saved,
// and with the typed credentials left in. Both are empty unless a command has one.
func (p *Profile) UndoCommandsYAML() (masked, whole string) {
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

// WholeUndo takes a step's undo command as the journal has it, and puts its credentials back in.
// p comes from ParseReach. The error says what to give again.
func (p *Profile) WholeUndo(step string, saved command.Line) (command.Line, error) {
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

// refuseMaskedWrites is for a run's saved profile that is run again.
func (p *Profile) refuseMaskedWrites() error {
	return problem.Under("target.writes", p.RequireCredentials("target.writes"))
}
