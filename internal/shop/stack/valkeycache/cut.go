package valkeycache

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"
)

// CutReplicas implements control.ShopReplicas. A replica whose link was dropped, and which offers
// a password that its primary does not want, keeps its data and its vote but cannot link up again.
// Stopping its process would not do: the socket would hold the writes for it.
func (c *Cache) CutReplicas(shard int, cut bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), loadTimeout)
	defer cancel()
	var errs []error
	for _, n := range c.shards[shard].servers {
		var err error
		if cut {
			err = cutOff(ctx, n)
		} else if err = setPrimaryPassword(ctx, n, ""); err != nil && isDown(err) {
			err = nil // It returns without the password.
		}
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("the replicas of cache shard %d: %w", shard, err)
	}
	return nil
}

func cutOff(ctx context.Context, n valkey.Client) error {
	state, err := ask(ctx, n, "replication")
	if err != nil || strings.Contains(string(state), "role:master") {
		return err
	}
	if err := setPrimaryPassword(ctx, n, "cut-off"); err != nil {
		return err
	}
	return n.Do(ctx, n.B().ClientKill().TypeMaster().Build()).Error()
}

func setPrimaryPassword(ctx context.Context, n valkey.Client, password string) error {
	return n.Do(ctx, n.B().ConfigSet().ParameterValue().ParameterValue("masterauth", password).Build()).Error()
}

// Replicates implements control.ShopReplicas.
func (c *Cache) Replicates(shard int, wait time.Duration) (reached bool, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), wait+callTimeout)
	defer cancel()
	key := c.keyOn(shard)
	// WAIT holds up its connection, so it must not be the one that the shop shares.
	err = c.shards[shard].primary().Dedicated(func(n valkey.DedicatedClient) error {
		replies := n.DoMulti(ctx,
			n.B().Set().Key(key).Value("").Px(time.Second).Build(),
			n.B().Wait().Numreplicas(1).Timeout(wait.Milliseconds()).Build())
		acknowledged, err := replies[1].AsInt64()
		reached = acknowledged > 0
		return errors.Join(replies[0].Error(), err)
	})
	return reached && err == nil, err
}

func (c *Cache) keyOn(shard int) string {
	for n := 0; ; n++ {
		key := fmt.Sprint("cachedrill:replicates:", n)
		if home, _ := c.ShardOf(key); home == shard {
			return key
		}
	}
}
