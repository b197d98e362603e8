package httptarget

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/target"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/results"
)

func TestATokenAndItsExpiryAreFound(t *testing.T) {
	issued := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	jwt := "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, issued.Unix()+90)) + ".c2ln"
	for _, c := range []struct {
		config       target.Token
		source, want string
		seconds      int
	}{
		{target.Token{}, "\ufeffopaque\r\n", "opaque", 0},
		{target.Token{}, "hvs.a.b", "hvs.a.b", 0},
		{target.Token{Lifetime: time.Minute}, "opaque", "opaque", 60},
		{target.Token{}, jwt, jwt, 90},
		{target.Token{Lifetime: time.Hour}, jwt, jwt, 90},
		{target.Token{}, `{"access_token": "` + jwt + `", "expires_in": 30}`, jwt, 30},
		{target.Token{}, `{"token": "t", "expires_in": "45"}`, "t", 45},
		{target.Token{}, `{"access_token": "t", "expiry": "2030-01-01T01:02:00+01:00"}`, "t", 120},
		{target.Token{}, `{"access_token": "t", "expiry": "0001-01-01T00:00:00Z"}`, "t", 0},
		{target.Token{}, fmt.Sprintf(`{"accessToken": "t", "expires_on": %d}`, issued.Unix()+5), "t", 5},
		{target.Token{JSON: "data.keys[0]"}, fmt.Sprintf(`{"data": {"keys": ["t"]}, "expiresAt": %d}`, issued.UnixMilli()+7000), "t", 7},
	} {
		var want time.Time
		if c.seconds > 0 {
			want = issued.Add(time.Duration(c.seconds) * time.Second)
		}
		if token, expires, err := (*tokenSource)(&c.config).parse([]byte(c.source), issued); token != c.want || !expires.Equal(want) || err != nil {
			t.Errorf("%s gave %q, %v, %v", c.source, token, expires, err)
		}
	}
	for _, source := range []string{" \n", "s3cret\r\nX-Evil: 1", `{"other": "s3cret"}`, `{"token": "s3cret"`, strings.Repeat("s3cret", 20_000)} {
		if _, _, err := new(tokenSource).parse([]byte(source), issued); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%.30q gave %v", source, err)
		}
	}
}

func TestATokenIsRenewedInTimeAndOutlastsFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var broken atomic.Bool
		var runs, warnings atomic.Int64
		k := newTokenRenewer(&tokenSource{Lifetime: time.Minute}, target.Inputs{Warn: func(string) { warnings.Add(1) }})
		k.read = func(context.Context, target.Inputs) ([]byte, time.Time, error) {
			runs.Add(1)
			began := time.Now()
			time.Sleep(2 * time.Second)
			if broken.Load() {
				return nil, began, errors.New("the vault is sealed")
			}
			return strconv.AppendInt(nil, began.Unix(), 10), began, nil
		}
		if err := k.start(); err != nil {
			t.Fatal(err)
		}
		defer k.stop()
		secondsWithout := func(seconds int) (without int) {
			for range seconds {
				time.Sleep(time.Second)
				if token := k.current.Load(); token.expired(time.Now()) {
					without++
				} else if age := time.Now().Unix() - must(strconv.ParseInt(string(token.text), 10, 64)); age >= 60 {
					t.Fatalf("a token is in use after %d seconds", age)
				}
			}
			return without
		}
		if without := secondsWithout(3600); without > 0 || runs.Load() > 125 {
			t.Errorf("in an hour: %d seconds without a token, %d runs", without, runs.Load())
		}
		broken.Store(true)
		if early, late := secondsWithout(25), secondsWithout(120); early > 0 || late < 80 || warnings.Load() != 1 {
			t.Errorf("while renewal failed: %d and %d seconds without a token, %d warnings", early, late, warnings.Load())
		}
		broken.Store(false)
		if without := secondsWithout(120); without > 8 {
			t.Errorf("%d seconds without a token after the repair", without)
		}
	})
}

func openWithToken(t *testing.T, token target.Token, inputs target.Inputs, handler http.HandlerFunc) *Client {
	url, _ := serve(t, handler)
	config := productConfig(url)
	config.Token, config.Headers = &token, map[string]string{"Authorization": "${token}"}
	client := must(New(config, inputs))
	t.Cleanup(client.Close)
	return client
}

func TestACommandsTokensAreNeverRefused(t *testing.T) {
	slow.Skip(t)
	var told atomic.Int64
	inputs := target.Inputs{Commands: &command.Runner{}, Secret: func(string) { told.Add(1) }}
	// The token is its own expiry, which the server holds it to.
	line := command.Line{"sh", "-c", `end=$(($(date +%s) + 4)); echo "{\"token\": \"$end\", \"expires_at\": $end}"`}
	client := openWithToken(t, target.Token{Command: line}, inputs, func(w http.ResponseWriter, r *http.Request) {
		if end, _ := strconv.ParseInt(r.Header.Get("Authorization"), 10, 64); time.Now().Unix() >= end {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	if told.Load() != 0 {
		t.Error("the command ran before Start")
	}
	if err := client.startToken(); err != nil {
		t.Fatal(err)
	}
	for began := time.Now(); time.Since(began) < 4500*time.Millisecond; time.Sleep(20 * time.Millisecond) {
		if reply := get(client, "k1"); reply.Fate != results.Answered {
			t.Fatalf("after %s: %s", time.Since(began), reply.Problem())
		}
	}
	if told.Load() < 2 {
		t.Errorf("%d tokens were made secret", told.Load())
	}
}

func TestAFileIsFollowedAndAnExpiredTokenIsTheGeneratorsLoss(t *testing.T) {
	slow.Skip(t)
	file := writeFile(t, filepath.Join(t.TempDir(), "token"), `{"token": "first", "expires_in": 2}`)
	var reached atomic.Int64
	client := openWithToken(t, target.Token{File: file}, target.Inputs{}, func(w http.ResponseWriter, r *http.Request) {
		reached.Add(1)
		if r.Header.Get("Authorization") == "first" {
			time.Sleep(2 * time.Second)
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	if err := client.startToken(); err != nil {
		t.Fatal(err)
	}
	for _, unsent := range []bool{false, true} {
		if reply := get(client, "k1"); reply.Fate != results.Lost || reply.Cause != "token expired" || reply.Unsent != unsent || reached.Load() != 1 {
			t.Errorf("%d requests arrived, and got %+v", reached.Load(), reply)
		}
	}
	writeFile(t, file, "second\n")
	for deadline := time.Now().Add(20 * time.Second); get(client, "k1").Fate != results.Answered; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the new token was never used")
		}
	}
}

func TestStartSaysWhyThereIsNoToken(t *testing.T) {
	t.Setenv("OLD", `{"token": "t", "expiry": "2001-01-01T00:00:00Z"}`)
	for want, token := range map[string]target.Token{
		"--allow-exec":    {Command: command.Line{"true"}},
		"check the path":  {File: filepath.Join(t.TempDir(), "none")},
		"expired at 2001": {Env: "OLD"},
	} {
		err := openWithToken(t, token, testInputs(), nil).startToken()
		if err == nil || slices.ContainsFunc([]string{"token: ", want}, func(s string) bool { return !strings.Contains(err.Error(), s) }) {
			t.Errorf("want %s, got %v", want, err)
		}
	}
}

func TestAFailedCommandShowsItsComplaintWithoutTheToken(t *testing.T) {
	for script, want := range map[string]string{
		"echo plain-word; echo got plain-word >&2; exit 1":         ": got [secret]; check",
		"echo + TOKEN=a1b2-c3d4e5f6 then 9f86d081884c >&2; exit 1": ": + TOKEN=[secret] then [secret]; check",
		"echo AccessDenied in us-east-1, status 403 >&2; exit 1":   ": AccessDenied in us-east-1, status 403; check",
	} {
		inputs := target.Inputs{Commands: &command.Runner{}}
		err := openWithToken(t, target.Token{Command: command.Line{"sh", "-c", script}}, inputs, nil).startToken()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %s, got %v", want, err)
		}
	}
}
