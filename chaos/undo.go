package chaos

import "fmt"

// undo is what reverses a fault. It is plain data, known before the injection,
// so that it can be saved first and applied by another process. At most one
// field is set, and applying it twice does no harm.
type undo struct {
	RestartShard *int   `json:"restart_shard,omitempty"`
	RestoreDelay *Delay `json:"restore_delay,omitempty"`
}

func (u undo) apply(system System) error {
	switch {
	case u.RestartShard != nil:
		return system.Processes.Restart(*u.RestartShard)
	case u.RestoreDelay != nil:
		return system.Replica.SetDelay(*u.RestoreDelay)
	default:
		return nil
	}
}

// byHand tells a person how to do the same.
func (u undo) byHand() string {
	switch {
	case u.RestartShard != nil:
		return fmt.Sprintf("nothing to run: shard %d belongs to a temporary cluster that cachedrill removes when it exits", *u.RestartShard)
	case u.RestoreDelay != nil:
		change := "RESET recovery_min_apply_delay"
		if u.RestoreDelay.Override {
			change = fmt.Sprintf("SET recovery_min_apply_delay = '%dms'", u.RestoreDelay.Length.Milliseconds())
		}
		return "on the replica, run these one at a time: ALTER SYSTEM " + change + "; SELECT pg_reload_conf();"
	default:
		return ""
	}
}
