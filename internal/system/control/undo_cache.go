package control

import (
	"errors"
	"fmt"
	"strings"
)

// CacheUndo reverses a fault on a cache's servers. One field is set.
type CacheUndo struct {
	// ResumeShard can go by number, since a pause ends with the process that made it.
	ResumeShard *int          `json:"resume_shard,omitempty"`
	Reinstate   *Leader       `json:"reinstate,omitempty"`
	Limits      []MemoryLimit `json:"limits,omitempty"`
}

func (u *CacheUndo) needs() Needs { return Needs{Cache: u.ResumeShard == nil} }

func (u *CacheUndo) apply(cache Cache) error {
	pauser, pauses := cache.(CachePauser)
	roles, failsOver := cache.(CacheFailover)
	limiter, limits := cache.(CacheLimiter)
	switch {
	case u.ResumeShard != nil:
		if pauses {
			pauser.Resume(*u.ResumeShard)
		}
		return nil
	case u.Reinstate != nil && failsOver:
		return roles.Reinstate(*u.Reinstate)
	case u.Limits != nil && limits:
		var errs []error
		for _, limit := range u.Limits {
			errs = append(errs, limiter.Limit(limit))
		}
		return errors.Join(errs...)
	default:
		return errors.New("the cache is not the one that had the fault")
	}
}

func (u *CacheUndo) byHand() string {
	switch leader := u.Reinstate; {
	case u.ResumeShard != nil:
		return "nothing to run: the pause ends within a second of cachedrill's exit"
	case leader == nil:
		lines := make([]string, len(u.Limits))
		for i, limit := range u.Limits {
			lines[i] = fmt.Sprintf("on %s, run CONFIG SET maxmemory %d and CONFIG SET maxmemory-policy %s", limit.Identity.Label(limit.Address), limit.Bytes, limit.Policy)
		}
		return strings.Join(lines, "; ")
	case leader.Service == "":
		return fmt.Sprintf("if %s is a replica, run CLUSTER FAILOVER on it", leader.Address)
	case leader.Priority == "":
		return fmt.Sprintf("if %s is a replica, run SENTINEL FAILOVER %s on a Sentinel", leader.Address, leader.Service)
	default:
		return fmt.Sprintf("if %s is a replica, run CONFIG SET replica-priority 1 on it, and ten seconds later SENTINEL FAILOVER %s on a Sentinel; "+
			"in any case, end with CONFIG SET replica-priority %s and CONFIG REWRITE on %[1]s", leader.Address, leader.Service, leader.Priority)
	}
}
