package target

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

const (
	// shortestRenewal is also how often a token's file is read.
	shortestRenewal = 200 * time.Millisecond
	longestRetry    = 5 * time.Second
	// A token is given up early, by a tenth of its life up to this, since the server's clock may be ahead.
	longestExpiryMargin = time.Second
)

// credential is a token and the end of its use, which is zero if it has none.
type credential struct {
	text  []byte
	until time.Time
}

func (c *credential) expired(now time.Time) bool {
	return c == nil || !c.until.IsZero() && !now.Before(c.until)
}

// tokenKeeper renews a token in the background, so that no request waits for one.
type tokenKeeper struct {
	config *Token
	inputs Inputs
	read   func(context.Context, Inputs) (text []byte, issued time.Time, err error)

	current atomic.Pointer[credential]
	// failure says why the token is not newer.
	failure atomic.Pointer[error]
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func newTokenKeeper(config *Token, inputs Inputs) *tokenKeeper {
	k := &tokenKeeper{config: config, inputs: inputs, read: config.read}
	k.failure.Store(new(errors.New("no token was fetched")))
	return k
}

func (k *tokenKeeper) start() error {
	k.stop()
	var ctx context.Context
	ctx, k.cancel = context.WithCancel(context.Background())
	if err := k.renew(ctx); err != nil {
		return err
	}
	if k.config.Env == "" {
		k.running.Go(func() { k.keepFresh(ctx) })
	}
	return nil
}

func (k *tokenKeeper) stop() {
	if k.cancel != nil {
		k.cancel()
		k.running.Wait()
	}
}

// renew leaves the old token in place if it fails.
func (k *tokenKeeper) renew(ctx context.Context) error {
	source, issued, err := k.read(ctx, k.inputs)
	if err != nil {
		return err
	}
	token, expires, err := k.config.parse(source, issued)
	if err != nil {
		return err
	}
	if old := k.current.Load(); k.inputs.Secret != nil && (old == nil || string(old.text) != token) {
		k.inputs.Secret(token)
	}
	next, now := &credential{text: []byte(token)}, time.Now()
	if !expires.IsZero() {
		margin := min(max(expires.Sub(issued), 0)/10, longestExpiryMargin)
		next.until = now.Add(min(max(expires.Sub(now), 0), longestLife) - margin)
	}
	if next.expired(now) {
		return fmt.Errorf("it expires or expired at %s; get a new one, and check this machine's clock", expires.UTC().Format(time.RFC3339))
	}
	k.current.Store(next)
	k.failure.Store(new(errors.New("no newer token came in time")))
	return nil
}

func (k *tokenKeeper) keepFresh(ctx context.Context) {
	for failures := 0; ; {
		pause, needed := k.pause(failures)
		if !needed {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		err := k.renew(ctx)
		if err == nil || ctx.Err() != nil {
			failures = 0
			continue
		}
		k.failure.Store(&err)
		// One failure may be no more than a file that was read while it was written.
		failures++
		if failures == 2 && k.inputs.Warn != nil {
			k.inputs.Warn("warning: the token cannot be renewed, and the old one serves until it expires: " + err.Error())
		}
	}
}

// pause is the time until the next renewal. Waiting half of what is left also
// suits a command that prints the same token until that is nearly over.
func (k *tokenKeeper) pause(failures int) (_ time.Duration, needed bool) {
	until := k.current.Load().until
	if k.config.File != "" {
		return shortestRenewal, true
	}
	pause := time.Until(until) / 2
	if backoff := min(shortestRenewal*time.Duration(failures), longestRetry); failures > 0 && (pause <= 0 || backoff < pause) {
		pause = backoff
	}
	return max(pause, shortestRenewal), !until.IsZero()
}

// blame makes the reply the generator's own loss: the target is right to refuse an old token.
func (k *tokenKeeper) blame(reply *Reply) {
	reply.Fate, reply.Cause, reply.Err = results.Lost, "token expired", *k.failure.Load()
}
