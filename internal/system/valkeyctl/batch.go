package valkeyctl

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/valkey-io/valkey-go"
)

const (
	batchSize     = 1000
	mostRedirects = 5
)

// keyCommand words the command for a key on the node at an address.
type keyCommand func(address, key string) []string

func plainly(name string) keyCommand {
	return func(_, key string) []string { return []string{name, key} }
}

// onKeys sends a command for each key to the node that has it, on all nodes at once.
func (c *Control) onKeys(keys []string, command keyCommand) ([]valkey.ValkeyMessage, error) {
	shards, err := c.topology()
	if err != nil {
		return nil, err
	}
	places := make([][]int, len(shards))
	for place, key := range keys {
		index, err := owner(shards, slotOf(key))
		if err != nil {
			return nil, err
		}
		places[index] = append(places[index], place)
	}
	b := batch{c, keys, command, make([]valkey.ValkeyMessage, len(keys))}
	errs := make([]error, len(shards))
	var sending sync.WaitGroup
	for index, s := range shards {
		sending.Go(func() {
			for chunk := range slices.Chunk(places[index], batchSize) {
				errs[index] = b.send(hop{address: s.primary().address}, chunk, mostRedirects)
				if errs[index] != nil {
					return
				}
			}
		})
	}
	sending.Wait()
	return b.replies, cmp.Or(errs...)
}

type batch struct {
	control *Control
	keys    []string
	command keyCommand
	replies []valkey.ValkeyMessage
}

// hop is where to send a command. asking is set for a slot that the node is still importing.
type hop struct {
	address string
	asking  bool
}

// send fills in the replies at places, following the keys that have moved.
func (b batch) send(to hop, places []int, redirectsLeft int) error {
	moved, refusedKey := map[hop][]int{}, ""
	name, own := b.command(to.address, "")[0], b.control.footprintOn(to.address)
	if inBulk(name) {
		own.turn.Lock()
	}
	err := b.control.nodes.call(to.address, func(ctx context.Context, client valkey.Client) error {
		var commands valkey.Commands
		for _, place := range places {
			if to.asking {
				commands = append(commands, client.B().Asking().Build())
			}
			commands = append(commands, client.B().Arbitrary(b.command(to.address, b.keys[place])...).Build())
		}
		results := client.DoMulti(ctx, commands...)
		if inBulk(name) {
			own.count(name, results)
		}
		each := len(results) / len(places)
		for i, place := range places {
			if err := results[i*each].Error(); to.asking && err != nil {
				return err
			}
			reply, err := results[(i+1)*each-1].ToMessage()
			if address, asking, ok := redirect(err, to.address); ok && redirectsLeft > 0 {
				moved[hop{address, asking}] = append(moved[hop{address, asking}], place)
			} else if b.replies[place] = reply; err != nil && !valkey.IsValkeyNil(err) {
				refusedKey = b.keys[place]
				return err
			}
		}
		return nil
	})
	if inBulk(name) {
		own.turn.Unlock()
	}
	err = forKeys(err, refusedKey)
	if err != nil || len(moved) > 0 {
		b.control.distrust(to.address)
	}
	for next, places := range moved {
		if err == nil {
			err = b.send(next, places, redirectsLeft-1)
		}
	}
	return err
}
