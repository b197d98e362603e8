package fault

import (
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

var loseReplicaKind = kind{
	name:        "lose-replica",
	needs:       Resources{Shop: true},
	effects:     LosesReplica,
	withoutShop: "use network with toxic: reset in front of your replica, or exec",
	undo:        savedAs[returnReplica]("return_replica"),
	validate: func(s Step, _ time.Duration) error {
		switch {
		case s.delegated():
			return problem.At("type", "only cachedrill can take a replica from the reference shop; remove run and observe, or use exec")
		case s.LostReplica() < 0:
			return problem.At("replica", "there is no replica %d; count from 0, or remove this key", s.LostReplica())
		default:
			return nil
		}
	},
	prepare: func(s Step, system control.System) (fault, error) {
		if system.ShopSettings == nil {
			return nil, errOtherProcess
		}
		return loseReplica{system.ShopSettings, s.LostReplica()}, nil
	},
}

// LostReplica is the database replica that a lose-replica step takes away.
func (s Step) LostReplica() int {
	if s.Replica == nil {
		return 0
	}
	return *s.Replica
}

// loseReplica takes one database replica from the shop. Its running queries fail, and the others get its share.
type loseReplica struct {
	shop    control.ShopSettings
	replica int
}

func (l loseReplica) parts() []string {
	return []string{fmt.Sprint("the connections to database replica ", l.replica)}
}

func (l loseReplica) asked() string { return fmt.Sprintf("database replica %d lost", l.replica) }

// leadTime is none, since a set step may have only just added the replica.
func (loseReplica) leadTime() time.Duration { return 0 }

func (l loseReplica) arm() (undoAction, error) { return returnReplica{l.replica}, l.recovered() }

func (l loseReplica) inject() error {
	l.shop.LoseReplica(l.replica, true)
	return nil
}

func (l loseReplica) confirm() (string, error) {
	replicas, left := l.shop.LiveReplicas(), 0
	for _, live := range replicas {
		if live {
			left++
		}
	}
	return fmt.Sprintf("%d of %s left", left, units.Counted(len(replicas), "replica")), l.inForce(0)
}

func (l loseReplica) live() bool {
	replicas := l.shop.LiveReplicas()
	return l.replica < len(replicas) && replicas[l.replica]
}

func (l loseReplica) inForce(time.Duration) error {
	if l.live() {
		return gone("replica %d gets queries", l.replica)
	}
	return nil
}

func (l loseReplica) recovered() error {
	if !l.live() {
		return fmt.Errorf("replica %d gets no queries", l.replica)
	}
	return nil
}

// returnReplica undoes lose-replica.
type returnReplica struct {
	Replica int `json:"return_replica"`
}

func (returnReplica) needs() Resources { return Resources{Shop: true} }

func (u returnReplica) apply(system control.System) error {
	system.ShopSettings.LoseReplica(u.Replica, false)
	return nil
}

func (returnReplica) byHand() string {
	return "nothing to run: the replicas belong to the reference shop, which ends with cachedrill"
}
