package control

import (
	"fmt"
	"time"
)

// Undo is what reverses a fault. It is plain data without secrets, known before
// the injection, so that it can be saved first and applied by another process. At
// most one field is set, apart from Replica. Applying it twice, or without the injection, does no harm.
type Undo struct {
	Command          *UndoCommand   `json:"command,omitempty"`
	RestartShard     *int           `json:"restart_shard,omitempty"`
	Cache            *CacheUndo     `json:"cache,omitempty"`
	RestoreDelay     *Delay         `json:"restore_delay,omitempty"`
	ResumeReplay     bool           `json:"resume_replay,omitempty"`
	RestoreQueryTime *time.Duration `json:"restore_query_time,omitempty"`
	RestoreOrigin    bool           `json:"restore_origin,omitempty"`
	JoinReplicas     *int           `json:"join_replicas,omitempty"`
	RemoveToxic      *Toxic         `json:"remove_toxic,omitempty"`
	RemoveFiller     *Filler        `json:"remove_filler,omitempty"`

	// Replica is the server for RestoreDelay or ResumeReplay. Without it, as in an older journal, any that answers is taken.
	Replica *ServerID `json:"replica,omitempty"`
}

// Apply reverses the fault, on a system that has what Needs asks for.
func (u Undo) Apply(system System) error {
	if err := u.Needs().missingFrom(system); err != nil {
		return err
	}
	if server, isServer := system.Replica.(ReplicaServer); isServer && u.Replica != nil {
		server.Pin(*u.Replica)
	}
	switch {
	case u.Command != nil:
		return u.Command.apply(system.Commands)
	case u.RemoveFiller != nil:
		return system.Filler.RemoveFiller(u.RemoveFiller.Mark)
	case u.Cache != nil:
		return u.Cache.apply(system.Cache)
	case u.RestartShard != nil:
		return system.Processes.Restart(*u.RestartShard)
	case u.RestoreDelay != nil:
		return system.Replica.SetDelay(*u.RestoreDelay)
	case u.ResumeReplay:
		return system.Replica.SetPaused(false)
	case u.RestoreQueryTime != nil:
		system.ShopDatabase.SetQueryTime(*u.RestoreQueryTime)
		return nil
	case u.RestoreOrigin:
		system.ShopOrigin.SetFailing(false)
		return nil
	case u.JoinReplicas != nil && system.ShopReplicas != nil:
		return system.ShopReplicas.CutReplicas(*u.JoinReplicas, false)
	case u.RemoveToxic != nil:
		return u.RemoveToxic.remove(system.Env)
	default:
		return nil
	}
}

// Needs says which parts of a System Apply uses.
func (u Undo) Needs() Needs {
	switch {
	case u.Command != nil:
		return Needs{Commands: true}
	case u.RemoveFiller != nil:
		return Needs{Target: true}
	case u.Cache != nil:
		return u.Cache.needs()
	case u.RestartShard != nil:
		return Needs{Processes: true}
	case u.RestoreDelay != nil, u.ResumeReplay:
		return Needs{Database: true}
	case u.RestoreQueryTime != nil, u.RestoreOrigin, u.JoinReplicas != nil:
		return Needs{Shop: true}
	default:
		return Needs{}
	}
}

// Hosts lists the hosts that Apply contacts, other than the profile's cache and database.
func (u Undo) Hosts(env func(name string) (string, error)) ([]string, error) {
	if u.RemoveToxic != nil {
		return ToxiproxyHosts(u.RemoveToxic.Server, env)
	}
	return nil, nil
}

// ByHand tells a person how to do what Apply does.
func (u Undo) ByHand() string {
	switch {
	case u.Command != nil:
		return u.Command.byHand()
	case u.RemoveFiller != nil:
		return u.RemoveFiller.byHand()
	case u.Cache != nil:
		return u.Cache.byHand()
	case u.RestartShard != nil:
		return fmt.Sprintf("nothing to run: shard %d belongs to a temporary cluster that cachedrill removes when it exits", *u.RestartShard)
	case u.RestoreDelay != nil:
		change := "RESET recovery_min_apply_delay"
		if u.RestoreDelay.Override {
			change = fmt.Sprintf("SET recovery_min_apply_delay = '%dms'", u.RestoreDelay.Length.Milliseconds())
		}
		return u.onReplica() + ", run these one at a time: ALTER SYSTEM " + change + "; SELECT pg_reload_conf();"
	case u.ResumeReplay:
		return u.onReplica() + ", run: SELECT pg_wal_replay_resume();"
	case u.RestoreQueryTime != nil:
		return "nothing to run: the slow queries belong to the reference shop, which ends with cachedrill"
	case u.RestoreOrigin:
		return "nothing to run: the failing pages belong to the reference shop, which ends with cachedrill"
	case u.JoinReplicas != nil:
		return "nothing to run: the replicas belong to the reference shop, which ends with cachedrill"
	case u.RemoveToxic != nil:
		return u.RemoveToxic.byHand()
	default:
		return ""
	}
}

func (u Undo) onReplica() string {
	if u.Replica == nil {
		return "on the replica"
	}
	return "on the replica " + u.Replica.String()
}
