package fault

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

var limitMemoryKind = kind{
	name:    "limit-memory",
	needs:   Resources{Cache: true},
	evicts:  true,
	effects: ShrinksCache,
	undo:    savedAs[resetLimits]("cache", "limits"),
	fill:    func(s *Step, _ string) { s.Memory = cmp.Or(s.Memory, Memory{share: 0.5}) },
	validate: func(s Step, _ time.Duration) error {
		if s.Memory == (Memory{}) {
			return problem.At("memory", "the step does not say how much memory each server keeps; give a size such as 64mb, or a share of what is in use such as 50%%")
		}
		return validateShard(s)
	},
	prepare: func(s Step, system control.System) (fault, error) {
		limiter, shards, err := capableShards[control.CacheLimiter](s, system)
		if err != nil {
			return nil, err
		}
		var primaries []control.Node
		for _, shard := range shards {
			node, err := primaryOf(limiter, shard)
			if err != nil {
				return nil, err
			}
			if node.MaxMemory != 0 && s.Memory.bytes >= node.MaxMemory {
				return nil, problem.At("memory", "shard %d is already limited to %s; ask for less", shard, sizeText(node.MaxMemory))
			}
			err = checkMemcachedLimit(s, node)
			if err != nil {
				return nil, err
			}
			primaries = append(primaries, node)
			if s.delegated() {
				continue
			}
			if err := limiter.CanLimit(node.Address); err != nil {
				return nil, problem.At("type", "cannot limit the memory of shard %d: %v", shard, err)
			}
		}
		radius, err := newBlastRadius(s, system, shards, evictionLoss(s.Policy, primaries))
		return &limitMemory{blastRadius: radius, shardUse: newShardUse(system, shards), delegated: s.delegated(), limiter: limiter, memory: s.Memory, policy: s.Policy}, err
	},
}

// checkMemcachedLimit refuses what memcached cannot be set to.
func checkMemcachedLimit(s Step, node control.Node) error {
	switch {
	case !node.Memcached || s.delegated():
		return nil
	case s.Policy != "":
		return problem.At("policy", "memcached's eviction cannot be changed while it runs; remove this key")
	case s.Memory.share == 0 && s.Memory.bytes < control.MinMemcachedLimit:
		return problem.At("memory", "memcached takes no limit under %s; ask for that or more", sizeText(control.MinMemcachedLimit))
	case node.MaxMemory <= control.MinMemcachedLimit:
		return problem.At("memory", "%s has only %s, and memcached takes no lower limit; start it with more", node.Address, sizeText(node.MaxMemory))
	default:
		return nil
	}
}

// evictionLoss is what the servers could evict under a policy, or under their own if it is empty.
func evictionLoss(policy string, servers []control.Node) control.Loss {
	loss := control.LosesNothing
	for _, server := range servers {
		switch inForce := cmp.Or(policy, server.Policy); {
		case inForce == "noeviction":
		case strings.HasPrefix(inForce, "volatile-"):
			loss = control.LosesExpiring
		default:
			return control.LosesEverything
		}
	}
	return loss
}

// limitMemory lowers the memory limit on primaries, so that they evict entries or refuse writes.
type limitMemory struct {
	blastRadius
	shardUse
	limiter control.CacheLimiter
	memory  Memory
	policy  string
	// delegated is set if a command chooses the limit.
	delegated bool
	// before has each shard's primary.
	before []control.Node
}

func (l *limitMemory) asked() string {
	return fmt.Sprintf("%s limited to %s", shardsText(l.shards), l.memory)
}

func (l *limitMemory) variables() []string {
	if len(l.before) != 1 {
		return nil
	}
	node := l.before[0]
	return append(shardVariables(l.shards[0], node.Address),
		fmt.Sprint("CACHEDRILL_MAXMEMORY=", l.limitFor(node).Bytes), fmt.Sprint("CACHEDRILL_PREVIOUS_MAXMEMORY=", node.MaxMemory))
}

func (l *limitMemory) arm() (undoAction, error) {
	var before []control.Node
	var undo resetLimits
	for _, shard := range l.shards {
		node, err := l.limiter.Primary(shard)
		if err != nil {
			return nil, fmt.Errorf("cannot look at shard %d: %w", shard, err)
		}
		if node.MaxMemory != 0 && l.limitFor(node).Bytes >= node.MaxMemory {
			return nil, fmt.Errorf("shard %d is already limited to %s", shard, sizeText(node.MaxMemory))
		}
		before = append(before, node)
		undo.Cache.Limits = append(undo.Cache.Limits, limitOf(node))
		undo.Cache.Injected = append(undo.Cache.Injected, l.limitFor(node))
	}
	l.before, l.loss = before, evictionLoss(l.policy, before)
	return undo, l.recheck()
}

func (l *limitMemory) limitFor(node control.Node) control.MemoryLimit {
	limit := limitOf(node)
	limit.Bytes, limit.Policy = l.memory.of(node.UsedMemory), cmp.Or(l.policy, node.Policy)
	if node.Memcached {
		limit.Bytes = max(limit.Bytes>>20<<20, control.MinMemcachedLimit)
	}
	return limit
}

func limitOf(node control.Node) control.MemoryLimit {
	return control.MemoryLimit{Address: node.Address, Identity: node.Identity, Bytes: node.MaxMemory, Policy: node.Policy, Memcached: node.Memcached}
}

func noLower(now, was control.Node) bool {
	return now.MaxMemory == 0 || was.MaxMemory != 0 && now.MaxMemory >= was.MaxMemory
}

func (l *limitMemory) inject() error {
	if err := l.lastCheck(); err != nil {
		return err
	}
	for _, node := range l.before {
		if err := l.limiter.Limit(l.limitFor(node)); err != nil {
			return err
		}
	}
	return nil
}

func (l *limitMemory) confirm() (string, error) {
	var evicted, refused int64
	var failure error
	for i, was := range l.before {
		// A refusal is counted by the server, beside those of the application's writes.
		_ = l.takesWrites(l.shards[i])
		now, err := l.limiter.Node(was.Address)
		if err != nil {
			return "", fmt.Errorf("cannot look at shard %d: %w", l.shards[i], err)
		}
		evicted, refused = evicted+max(0, now.Evicted-was.Evicted), refused+max(0, now.Refused-was.Refused)
		switch shrank := was.UsedMemory > now.MaxMemory && now.UsedMemory <= now.MaxMemory; {
		case noLower(now, was):
			// Evictions under the old limit are not the fault's.
			failure = cmp.Or(failure, fmt.Errorf("the memory limit of shard %d is no lower than before", l.shards[i]))
		case now.Evicted > was.Evicted || now.Refused > was.Refused || shrank:
		case now.Memcached:
			failure = cmp.Or(failure, fmt.Errorf("shard %d uses %s with a limit of %s, and memcached evicts only to store more beyond that; "+
				"add a workload that reads keys which are not cached yet", l.shards[i], sizeText(now.UsedMemory), sizeText(now.MaxMemory)))
		default:
			failure = cmp.Or(failure, fmt.Errorf("shard %d uses %s of its %s, and neither evicts nor refuses writes; ask for less memory",
				l.shards[i], sizeText(now.UsedMemory), sizeText(now.MaxMemory)))
		}
	}
	return fmt.Sprintf("entries evicted: %s, writes refused: %s", units.Count(evicted), units.Count(refused)), failure
}

func (l *limitMemory) inForce(time.Duration) (failure error) {
	for i, was := range l.before {
		limit := l.limitFor(was)
		switch now, err := l.limiter.Node(was.Address); {
		case err != nil:
			failure = fmt.Errorf("cannot look at shard %d: %w", l.shards[i], err)
		case noLower(now, was), !l.delegated && (now.MaxMemory != limit.Bytes || now.Policy != limit.Policy):
			return gone("shard %d has maxmemory %d with %s", l.shards[i], now.MaxMemory, now.Policy)
		}
	}
	return failure
}

func (l *limitMemory) recovered() error {
	for i, was := range l.before {
		now, err := l.limiter.Node(was.Address)
		if err != nil {
			return fmt.Errorf("cannot look at shard %d: %w", l.shards[i], err)
		}
		if now.MaxMemory != was.MaxMemory || now.Policy != was.Policy {
			return fmt.Errorf("shard %d has maxmemory %d with %s, against %d with %s before", l.shards[i], now.MaxMemory, now.Policy, was.MaxMemory, was.Policy)
		}
		if err := l.takesWrites(l.shards[i]); err != nil {
			return err
		}
	}
	return nil
}

// resetLimits undoes limit-memory.
type resetLimits struct {
	Cache struct {
		Limits []control.MemoryLimit `json:"limits"`
		// Injected has the fault's limits, in the same order. An older journal has none, and its undo overwrites any.
		Injected []control.MemoryLimit `json:"injected,omitempty"`
	} `json:"cache"`
}

func (resetLimits) needs() Resources { return Resources{Cache: true} }

func (u resetLimits) apply(system control.System) error {
	limiter, limits := system.Cache.(control.CacheLimiter)
	if !limits {
		return errOtherCache
	}
	var errs []error
	var kept []string
	for i, previous := range u.Cache.Limits {
		limit := previous
		if i < len(u.Cache.Injected) {
			limit = keepingTheirs(limiter, previous, u.Cache.Injected[i])
		}
		if limit != previous {
			kept = append(kept, fmt.Sprintf("%s stays at maxmemory %d with %s, against %d with %s before", limit.Address, limit.Bytes, limit.Policy, previous.Bytes, previous.Policy))
		}
		errs = append(errs, limiter.Limit(limit))
	}
	if err := errors.Join(errs...); err != nil || len(kept) == 0 {
		return err
	}
	return leftAlone{fmt.Errorf("someone else has changed the limit, so %s", strings.Join(kept, ", and "))}
}

// keepingTheirs is the previous limit, except for a setting that is no longer the fault's.
func keepingTheirs(limiter control.CacheLimiter, previous, injected control.MemoryLimit) control.MemoryLimit {
	now, err := limiter.Node(previous.Address)
	// A restart is nobody's choice of a setting. Limit deals with that, and with a server that does not answer.
	if err != nil || previous.Identity.RunID != "" && now.RunID != previous.Identity.RunID {
		return previous
	}
	if now.MaxMemory != injected.Bytes {
		previous.Bytes = now.MaxMemory
	}
	if now.Policy != injected.Policy {
		previous.Policy = now.Policy
	}
	return previous
}

func (u resetLimits) byHand() string {
	var lines []string
	for _, limit := range u.Cache.Limits {
		commands := fmt.Sprintf("CONFIG SET maxmemory %d and CONFIG SET maxmemory-policy %s", limit.Bytes, limit.Policy)
		if limit.Memcached {
			commands = fmt.Sprint("cache_memlimit ", limit.Bytes>>20)
		}
		lines = append(lines, fmt.Sprintf("on %s, run %s", limit.Identity.Label(limit.Address), commands))
	}
	return strings.Join(lines, "; ")
}

// Memory is a size, such as 64mb, or a share of the memory in use, such as 50%.
type Memory struct {
	bytes int64
	share float64
}

// sizeUnits are powers of 1,024, as in Valkey's own configuration.
var sizeUnits = []string{"b", "kb", "mb", "gb", "tb"}

// UnmarshalText reads a size or a percentage.
func (m *Memory) UnmarshalText(text []byte) error {
	typed := strings.ToLower(strings.TrimSpace(string(text)))
	if share, err := units.ParseRatio(typed); err == nil && share > 0 && strings.HasSuffix(typed, "%") {
		*m = Memory{share: share}
		return nil
	}
	for power, unit := range sizeUnits {
		digits, found := strings.CutSuffix(strings.Replace(typed, "ib", "b", 1), unit)
		n, err := units.ParseNumber(strings.TrimSpace(digits))
		n *= float64(int64(1) << (10 * power))
		if found && err == nil && n >= 1 && n < 1<<60 {
			*m = Memory{bytes: int64(n)}
			return nil
		}
	}
	return fmt.Errorf("%q is not an amount of memory; write a size such as 64mb, or a share of what is in use such as 50%%", text)
}

// MarshalText writes what UnmarshalText reads.
func (m Memory) MarshalText() ([]byte, error) {
	if m.share > 0 {
		return []byte(strconv.FormatFloat(m.share*100, 'g', 12, 64) + "%"), nil
	}
	n, power := m.bytes, 0
	for ; n >= 1024 && n%1024 == 0 && power < len(sizeUnits)-1; power++ {
		n /= 1024
	}
	return fmt.Appendf(nil, "%d%s", n, sizeUnits[power]), nil
}

func (m Memory) String() string {
	if m.share > 0 {
		return units.Percent(m.share) + " of what is in use"
	}
	return sizeText(m.bytes)
}

func (m Memory) of(used int64) int64 { return max(m.bytes, int64(m.share*float64(used)), 1) }

func sizeText(bytes int64) string {
	n, power := float64(bytes), 0
	for ; n >= 1024 && power < len(sizeUnits)-1; power++ {
		n /= 1024
	}
	return strings.TrimSuffix(strconv.FormatFloat(n, 'f', 1, 64), ".0") + sizeUnits[power]
}
