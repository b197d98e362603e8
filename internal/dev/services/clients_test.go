//go:build !race

package services

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/profile"
)

// The service knows a client by its key, which the profile gives to readers and the writer alike.
func TestSweepASharedKeyHidesNoStaleCopy(t *testing.T) {
	for name, c := range map[string]struct {
		needsKey, sparesWriter, hitHeader, hitTest bool
		sound, broken                              assertions.Verdict
	}{
		"a public page":                 {false, true, false, false, assertions.Pass, assertions.Fail},
		"one key for all":               {true, false, true, true, assertions.Pass, assertions.Fail},
		"one key, and a standard mark":  {true, false, true, false, assertions.Pass, assertions.Fail},
		"one key, and no mark":          {true, false, false, false, assertions.Pass, assertions.Fail},
		"a spared key":                  {true, true, true, true, assertions.Inconclusive, assertions.Inconclusive},
		"a spared key, a standard mark": {true, true, true, false, assertions.Inconclusive, assertions.Inconclusive},
	} {
		for bug, want := range map[Bug]assertions.Verdict{NoBug: c.sound, InvalidatesNothing: c.broken} {
			d := Design{Bug: bug, Servers: 1, Edge: Layer{TTL: long, Invalidated: bug == NoBug}, HitHeader: c.hitTest, SparesWriter: c.sparesWriter, ServeTime: time.Millisecond}
			text := strings.Replace(Drill{Bound: time.Second, readRate: 20, writes: "key: k1"}.Profile(d), "  reads:", "  headers: {Authorization: Bearer drill}\n  reads:", 1)
			p, err := profile.Parse("service.yaml", []byte(text), profile.Options{})
			if err != nil {
				t.Fatal(err)
			}
			d.HitHeader = c.hitHeader
			virtual := clock.NewVirtual()
			service := New(d, virtual, rand.New(rand.NewPCG(1, 0)), time.Second)
			recording, err := recordThrough(p, virtual, service, func(ctx *fasthttp.RequestCtx) {
				key := string(ctx.Request.Header.Peek("Authorization"))
				if key == "" && c.needsKey {
					ctx.SetStatusCode(fasthttp.StatusUnauthorized)
					return
				}
				ctx.Request.Header.SetUserAgent("client " + key)
				service.Handle(ctx)
			})
			if err != nil {
				t.Fatal(err)
			}
			if got := assertions.Judge(recording, p.Assertions); got.Verdict != want {
				t.Errorf("%s, with the bug %s: %s (%s)", name, bug, got.Verdict, got.Results[0].Reason)
			}
		}
	}
}
