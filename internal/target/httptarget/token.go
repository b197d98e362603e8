package httptarget

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/cachedrill/cachedrill/internal/base/inputfile"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

const (
	tokenCommandTimeout = 30 * time.Second
	// maxLifetime keeps absurd expiry times within what a Duration holds.
	maxLifetime = 10 * 365 * 24 * time.Hour
)

// Where the common issuers' JSON has a token, its seconds to live, and its moment of expiry.
var (
	tokenPaths  = []string{"access_token", "accessToken", "token", "id_token", "status.token", "auth.client_token"}
	lifePaths   = []string{"expires_in", "expiresIn", "auth.lease_duration"}
	expiryPaths = []string{"expiry", "token_expiry", "expires_at", "expiresAt", "expires_on", "status.expirationTimestamp"}
)

// tokenSource reads the token that a profile describes.
type tokenSource target.Token

func (t *tokenSource) validate(inputs target.Inputs) error {
	sources := 0
	for _, given := range []bool{t.Env != "", t.File != "", len(t.Command) > 0} {
		if given {
			sources++
		}
	}
	switch {
	case sources != 1:
		return problem.At("", "it must say where the token comes from, in one way; give exactly one of env, file and command")
	case t.Lifetime != 0 && t.Lifetime < time.Second:
		return problem.At("lifetime", "it is too short to renew a token in; write 1s or more")
	case strings.ContainsAny(t.Env, "${"):
		return problem.At("env", "this takes the variable's name alone; write, for example, env: SHOP_TOKEN")
	case t.Env != "":
		_, err := inputs.Env(t.Env)
		return problem.Under("env", err)
	}
	return nil
}

// read returns the source's text, and the moment from which its lifetime counts.
func (t *tokenSource) read(ctx context.Context, inputs target.Inputs) (text []byte, issued time.Time, err error) {
	issued = time.Now()
	switch {
	case t.Env != "":
		value, err := inputs.Env(t.Env)
		return []byte(value), issued, err
	case t.File != "":
		text, info, err := inputfile.Token.Read(t.File)
		if err != nil {
			return nil, issued, err
		}
		return text, info.ModTime(), nil
	case inputs.Commands == nil:
		err = errors.New("the profile runs a command to get it; read the command, and then pass --allow-exec")
	default:
		text, err = inputs.Commands.Run(ctx, t.Command, tokenCommandTimeout)
		if err != nil {
			return nil, issued, t.commandFailure(err, text)
		}
	}
	return text, issued, err
}

// commandFailure quotes the command's complaint without any token: a script may print one, and then fail.
func (t *tokenSource) commandFailure(failure error, printed []byte) error {
	var registry secrets.Registry
	token, _, err := t.parse(printed, time.Time{})
	if err == nil {
		registry.Add(token)
	}
	complaint, named := strings.CutPrefix(failure.Error(), t.Command[0])
	complaint = secrets.MaskTokens(registry.Redact(complaint))
	if named {
		complaint = t.Command[0] + complaint
	}
	return fmt.Errorf("%s; check that the command prints a token when you run it", complaint)
}

// parse finds the token in a source's text, and the earliest expiry that anything
// states, which is zero if nothing does. Its errors never quote the text.
func (t *tokenSource) parse(source []byte, issued time.Time) (token string, expires time.Time, err error) {
	if int64(len(source)) > inputfile.Token.Limit {
		return "", expires, fmt.Errorf("its source has more than %s; give the token alone", inputfile.Token.LimitText())
	}
	endsBy := func(moment time.Time) {
		if !moment.IsZero() && (expires.IsZero() || moment.Before(expires)) {
			expires = moment
		}
	}
	token = string(bytes.TrimSpace(bytes.TrimPrefix(source, []byte("\ufeff"))))
	if document := token; t.JSON != "" || strings.HasPrefix(document, "{") {
		token, err = t.tokenIn(document)
		if err != nil {
			return "", expires, err
		}
		if seconds := firstOf(document, lifePaths).Float(); seconds > 0 {
			endsBy(issued.Add(time.Duration(min(seconds, maxLifetime.Seconds()) * float64(time.Second))))
		}
		endsBy(momentIn(firstOf(document, expiryPaths)))
	}
	switch {
	case token == "":
		return "", expires, errors.New("its source is empty; make it give the token")
	case strings.ContainsFunc(token, unicode.IsControl):
		return "", expires, errors.New("its source has several lines or a control character; give the token alone, or JSON")
	}
	endsBy(jwtExpiry(token))
	if t.Lifetime > 0 {
		endsBy(issued.Add(t.Lifetime))
	}
	return token, expires, nil
}

func (t *tokenSource) tokenIn(document string) (string, error) {
	paths := tokenPaths
	if t.JSON != "" {
		paths = []string{target.JSONPath(t.JSON)}
	}
	if found := firstOf(document, paths); found.Type == gjson.String && gjson.Valid(document) {
		return found.Str, nil
	}
	return "", fmt.Errorf("its source is not JSON with text at %s; say where the token is with json: PATH", strings.Join(paths, ", "))
}

func firstOf(document string, paths []string) gjson.Result {
	for _, path := range paths {
		if found := gjson.Get(document, path); found.Type != gjson.Null {
			return found
		}
	}
	return gjson.Result{}
}

// momentIn reads RFC 3339, or seconds or milliseconds since 1970. Anything else gives zero.
func momentIn(field gjson.Result) time.Time {
	const maxSeconds = 1e11 // the year 5138
	if moment, err := time.Parse(time.RFC3339, field.Str); err == nil {
		return moment
	}
	switch n := field.Float(); {
	case n > 0 && n < maxSeconds:
		return time.UnixMilli(int64(n * 1000))
	case n >= maxSeconds && n < maxSeconds*1000:
		return time.UnixMilli(int64(n))
	}
	return time.Time{}
}

// jwtExpiry is zero for a token that is no JWT, or has no exp.
func jwtExpiry(token string) time.Time {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return time.Time{}
	}
	claims, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	if err != nil || !gjson.ValidBytes(claims) {
		return time.Time{}
	}
	return momentIn(gjson.GetBytes(claims, "exp"))
}

const (
	// minRenewal is also how often a token's file is read.
	minRenewal    = 200 * time.Millisecond
	maxRetryPause = 5 * time.Second
	// A token is given up early, by a tenth of its life up to this, since the server's clock may be ahead.
	maxExpiryMargin = time.Second
)

// credential is a token and the end of its use, which is zero if it has none.
type credential struct {
	text  []byte
	until time.Time
}

func (c *credential) expired(now time.Time) bool {
	return c == nil || !c.until.IsZero() && !now.Before(c.until)
}

// tokenRenewer renews a token in the background, so that no request waits for one.
type tokenRenewer struct {
	config *tokenSource
	inputs target.Inputs
	read   func(context.Context, target.Inputs) (text []byte, issued time.Time, err error)

	current atomic.Pointer[credential]
	// failure says why the token is not newer.
	failure atomic.Pointer[error]
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func newTokenRenewer(config *tokenSource, inputs target.Inputs) *tokenRenewer {
	k := &tokenRenewer{config: config, inputs: inputs, read: config.read}
	k.failure.Store(new(errors.New("no token was fetched")))
	return k
}

func (k *tokenRenewer) start() error {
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

func (k *tokenRenewer) stop() {
	if k.cancel != nil {
		k.cancel()
		k.running.Wait()
	}
}

// renew leaves the old token in place if it fails.
func (k *tokenRenewer) renew(ctx context.Context) error {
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
		margin := min(max(expires.Sub(issued), 0)/10, maxExpiryMargin)
		next.until = now.Add(min(max(expires.Sub(now), 0), maxLifetime) - margin)
	}
	if next.expired(now) {
		return fmt.Errorf("it expires or expired at %s; get a new one, and check this machine's clock", expires.UTC().Format(time.RFC3339))
	}
	k.current.Store(next)
	k.failure.Store(new(errors.New("no newer token came in time")))
	return nil
}

func (k *tokenRenewer) keepFresh(ctx context.Context) {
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
func (k *tokenRenewer) pause(failures int) (_ time.Duration, needed bool) {
	until := k.current.Load().until
	if k.config.File != "" {
		return minRenewal, true
	}
	pause := time.Until(until) / 2
	if backoff := min(minRenewal*time.Duration(failures), maxRetryPause); failures > 0 && (pause <= 0 || backoff < pause) {
		pause = backoff
	}
	return max(pause, minRenewal), !until.IsZero()
}

// markExpired makes the reply the generator's own loss: the target is right to refuse an old token.
func (k *tokenRenewer) markExpired(reply *target.Reply) {
	reply.Fate, reply.Cause, reply.Err = results.Lost, "token expired", *k.failure.Load()
}
