package target

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/inputfile"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
)

const (
	tokenCommandTimeout = 30 * time.Second
	// longestLife keeps absurd expiry times within what a Duration holds.
	longestLife = 10 * 365 * 24 * time.Hour
)

// Where the common issuers' JSON has a token, its seconds to live, and its moment of expiry.
var (
	tokenPaths  = []string{"access_token", "accessToken", "token", "id_token", "status.token", "auth.client_token"}
	lifePaths   = []string{"expires_in", "expiresIn", "auth.lease_duration"}
	expiryPaths = []string{"expiry", "token_expiry", "expires_at", "expiresAt", "expires_on", "status.expirationTimestamp"}
)

// Token says where ${token} comes from. Exactly one of Env, File and Command is set.
type Token struct {
	Env      string        `yaml:"env" doc:"The name of an environment variable that holds the token."`
	File     string        `yaml:"file" path:"true" doc:"A file that holds the token. A change is followed."`
	Command  command.Line  `yaml:"command" doc:"A program and its arguments that print the token, run again before it expires. Needs --allow-exec."`
	JSON     string        `yaml:"json" doc:"The path to the token, if the text is JSON. Default: access_token, token and the like."`
	Lifetime time.Duration `yaml:"lifetime" doc:"How long a token lasts at most. Default: what a JWT or the JSON says, or else for ever."`
}

func (t *Token) validate(inputs Inputs) error {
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
func (t *Token) read(ctx context.Context, inputs Inputs) (text []byte, issued time.Time, err error) {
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
func (t *Token) commandFailure(failure error, printed []byte) error {
	var keeper secrets.Registry
	token, _, err := t.parse(printed, time.Time{})
	if err == nil {
		keeper.Add(token)
	}
	complaint, named := strings.CutPrefix(failure.Error(), t.Command[0])
	complaint = secrets.MaskTokens(keeper.Redact(complaint))
	if named {
		complaint = t.Command[0] + complaint
	}
	return fmt.Errorf("%s; check that the command prints a token when you run it", complaint)
}

// parse finds the token in a source's text, and the earliest expiry that anything
// states, which is zero if nothing does. Its errors never quote the text.
func (t *Token) parse(source []byte, issued time.Time) (token string, expires time.Time, err error) {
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
			endsBy(issued.Add(time.Duration(min(seconds, longestLife.Seconds()) * float64(time.Second))))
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

func (t *Token) tokenIn(document string) (string, error) {
	paths := tokenPaths
	if t.JSON != "" {
		paths = []string{JSONPath(t.JSON)}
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
	const mostSeconds = 1e11 // the year 5138
	if moment, err := time.Parse(time.RFC3339, field.Str); err == nil {
		return moment
	}
	switch n := field.Float(); {
	case n > 0 && n < mostSeconds:
		return time.UnixMilli(int64(n * 1000))
	case n >= mostSeconds && n < mostSeconds*1000:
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
