package fault

import (
	"errors"
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

var deployKind = kind{
	name:        "deploy",
	needs:       Resources{Cache: true, Shop: true},
	instant:     true,
	evicts:      true,
	withoutShop: "use exec with your own deploy command, or flush",
	undo:        savedAs[rollBack]("roll_back_to"),
	validate: func(s Step, _ time.Duration) error {
		if s.delegated() {
			return problem.At("type", "only cachedrill can deploy the reference shop; remove run and observe, or use exec")
		}
		if s.RollBack && s.For == nil {
			return problem.At("for", "the step does not say when to roll back; give a time such as for: 30s")
		}
		return nil
	},
	prepare: func(s Step, system control.System) (fault, error) {
		cache, shards, err := capableShards[control.CacheKeys](s, system)
		d := &deploy{release: system.ShopRelease, cache: cache, shards: shards}
		if s.RollBack {
			return &rolledBackDeploy{deploy: d}, err
		}
		return d, err
	},
}

// deploy changes the shop's key format, which leaves the cache full and every key cold.
type deploy struct {
	release control.ShopRelease
	cache   control.CacheKeys
	shards  []int
	pattern string
}

func (d *deploy) parts() []string         { return shardNames(d.shards) }
func (d *deploy) asked() string           { return "a new key format" }
func (d *deploy) leadTime() time.Duration { return defaultLeadTime }

func (d *deploy) arm() (undoAction, error) {
	d.pattern = d.release.NextKeys()
	used, err := d.inUse()
	if used {
		err = fmt.Errorf("the cache already holds entries named %q", d.pattern)
	}
	return nil, err
}

func (d *deploy) inject() error {
	d.release.Deploy()
	return nil
}

func (d *deploy) confirm() (string, error) {
	used, err := d.inUse()
	if used {
		return fmt.Sprintf("new entries named %q", d.pattern), nil
	}
	if err == nil {
		err = errors.New("no read has stored an entry under the new format")
	}
	return "", err
}

func (d *deploy) inUse() (bool, error) {
	keys, _, err := d.cache.Matching(d.shards, d.pattern, 1)
	if err != nil {
		return false, fmt.Errorf("cannot scan for %q: %w", d.pattern, err)
	}
	return len(keys) > 0, nil
}

// rolledBackDeploy returns to the old keys. Those that have not expired are warm, and know nothing of the writes in between.
type rolledBackDeploy struct {
	*deploy
	before int64
}

func (d *rolledBackDeploy) asked() string { return d.deploy.asked() + ", and then the old one" }

func (d *rolledBackDeploy) arm() (undoAction, error) {
	d.before = d.release.Release()
	_, err := d.deploy.arm()
	return rollBack{d.before}, err
}

func (d *rolledBackDeploy) inForce(time.Duration) error {
	if d.release.Release() == d.before {
		return gone("the old release is running")
	}
	return nil
}

func (d *rolledBackDeploy) recovered() error {
	if d.release.Release() != d.before {
		return errors.New("the new release is still running")
	}
	return nil
}

// rollBack undoes a deploy.
type rollBack struct {
	Release int64 `json:"roll_back_to"`
}

func (rollBack) needs() Resources { return Resources{Shop: true} }

func (u rollBack) apply(system control.System) error {
	system.ShopRelease.RollBack(u.Release)
	return nil
}

func (rollBack) byHand() string {
	return "nothing to run: the releases belong to the reference shop, which ends with cachedrill"
}
