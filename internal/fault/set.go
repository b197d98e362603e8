package fault

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

var setKind = kind{
	name:        "set",
	needs:       Resources{Shop: true},
	effects:     ChangesSettings,
	withoutShop: "use exec with a command that changes your own setting",
	undo:        savedAs[revertSettings]("revert_settings"),
	validate: func(s Step, _ time.Duration) error {
		switch {
		case s.delegated():
			return problem.At("type", "only cachedrill can change the reference shop's settings; remove run and observe, or use exec")
		case len(s.Set) == 0:
			return problem.At("set", "the step does not say what to change; give paths of the shop block, as in set: {ttl: 5s}")
		default:
			return nil
		}
	},
	prepare: prepareSet,
}

var errOtherProcess = errors.New("the reference shop belongs to another process")

func (s Step) settingPaths() []string { return slices.Sorted(maps.Keys(s.Set)) }

// Reshards reports whether the step changes the number of the shop's cache shards.
func (s Step) Reshards() bool { return s.Set["cache.shards"] != "" }

func prepareSet(s Step, system control.System) (fault, error) {
	if system.ShopSettings == nil {
		return nil, errOtherProcess
	}
	if err := system.ShopSettings.CanChange(s.Set); err != nil {
		return nil, problem.Under("set", err)
	}
	change := &setSettings{shop: system.ShopSettings, step: s, paths: s.settingPaths()}
	if s.Reshards() {
		shards, err := pickShards(Step{}, system)
		if err != nil {
			return nil, err
		}
		change.held = shardNames(shards)
	}
	if slices.ContainsFunc(change.paths, func(path string) bool { return strings.HasPrefix(path, "database.query_time") }) {
		change.held = append(change.held, databaseSpeed)
	}
	if s.For == nil {
		return change, nil
	}
	return temporarySettings{change}, nil
}

// setSettings changes settings of the shop. Such steps may overlap, since the shop keeps each change
// apart: the latest wins, and an undo takes away only its own.
type setSettings struct {
	shop  control.ShopSettings
	step  Step
	paths []string
	// held are the parts that other types of fault act on too.
	held []string
	// before has the value of each path when the step was armed.
	before []string
}

func (c *setSettings) parts() []string { return c.held }

// leadTime is none, so that before has what an earlier step has just set.
func (c *setSettings) leadTime() time.Duration { return 0 }

func (c *setSettings) asked() string {
	texts := make([]string, len(c.paths))
	for i, path := range c.paths {
		texts[i] = path + " " + c.step.Set[path]
	}
	return strings.Join(texts, ", ")
}

func (c *setSettings) arm() (undoAction, error) {
	c.before = make([]string, len(c.paths))
	for i, path := range c.paths {
		c.before[i], _ = c.shop.Setting(path)
	}
	if c.step.For == nil {
		return nil, nil
	}
	return revertSettings{c.step.Name}, nil
}

func (c *setSettings) inject() error { return c.shop.Change(c.step.Name, c.step.Set) }

func (c *setSettings) confirm() (string, error) {
	texts := make([]string, len(c.paths))
	for i, path := range c.paths {
		working, _ := c.shop.Setting(path)
		texts[i] = fmt.Sprintf("%s from %s to %s", path, c.before[i], working)
		if working == c.before[i] {
			texts[i] = fmt.Sprintf("%s %s, as before", path, working)
		}
	}
	return strings.Join(texts, ", "), c.inEffect()
}

// inEffect succeeds if the shop works with what the changes in force ask for.
func (c *setSettings) inEffect() error {
	for _, path := range c.paths {
		working, asked := c.shop.Setting(path)
		if working != asked {
			return fmt.Errorf("the shop works with %s %s, and not %s", path, working, asked)
		}
	}
	return nil
}

// temporarySettings is a change that is put back.
type temporarySettings struct{ *setSettings }

func (c temporarySettings) recovered() error { return c.inEffect() }

func (c temporarySettings) inForce(time.Duration) error {
	if err := c.inEffect(); err != nil {
		return goneError{err}
	}
	return nil
}

// revertSettings undoes a set step.
type revertSettings struct {
	Step string `json:"revert_settings"`
}

func (revertSettings) needs() Resources { return Resources{Shop: true} }

func (u revertSettings) apply(system control.System) error { return system.ShopSettings.Revert(u.Step) }

func (revertSettings) byHand() string {
	return "nothing to run: the settings belong to the reference shop, which ends with cachedrill"
}
