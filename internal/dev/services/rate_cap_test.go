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
	"github.com/cachedrill/cachedrill/internal/search/explore"
)

// The service counts every request itself, from preflight to the restore.
func TestSweepATrialSendsNoMoreThanMaxRate(t *testing.T) {
	const maxRate = 60
	for bug, want := range map[Bug]assertions.Verdict{NoBug: assertions.Pass, InvalidatesNothing: assertions.Fail} {
		d := Design{Bug: bug, Servers: 1, Edge: Layer{TTL: long, Invalidated: bug == NoBug}, Gzip: true, HitHeader: true, ServeTime: time.Millisecond}
		text := strings.NewReplacer(
			"rate: 100/s}", "rate: 100/s, arrivals: even}",
			"  reads:", "  sessions: {editor: {login: [{path: /stored/k9, capture: {who: {json: id}}}]}}\n  reads:",
			"method: PUT,", "session: editor, before: [{path: /stored/k8}], method: PUT,",
		).Replace(Drill{Bound: time.Second, readRate: 100, writes: "top: 3"}.Profile(d))
		if bug == NoBug {
			text += "explore: {max_rate: 60/s}\n"
		} else {
			text = strings.Replace(text, "rate: 100/s", "rate: 60/s", 1) // the profile's own peak is the default
		}
		p, err := profile.Parse("service.yaml", []byte(text), profile.Options{})
		if err != nil {
			t.Fatal(err)
		}
		allowance, err := explore.NewAllowance(p)
		if err != nil {
			t.Fatal(err)
		}
		trial, err := p.WithSchedule(allowance.Fit(p.Schedule()))
		if err != nil {
			t.Fatal(err)
		}
		for _, run := range []*profile.Profile{trial, p} {
			virtual := clock.NewVirtual()
			service := New(d, virtual, rand.New(rand.NewPCG(1, 0)), time.Second)
			var recent []time.Duration
			most := 0
			recording, err := recordThrough(run, virtual, service, func(ctx *fasthttp.RequestCtx) {
				recent = append(recent, virtual.Now())
				for recent[0] <= virtual.Now()-time.Second {
					recent = recent[1:]
				}
				most = max(most, len(recent))
				service.Handle(ctx)
			})
			if err != nil {
				t.Fatal(err)
			}
			// An ordinary run of the same profile has no cap.
			if got := assertions.Judge(recording, run.Assertions); got.Verdict != want || (most <= maxRate) != (run == trial) {
				t.Errorf("%s, as a trial %t: %s (%s), with %d requests in one second", bug, run == trial, got.Verdict, got.Results[0].Reason, most)
			}
		}
	}
}
