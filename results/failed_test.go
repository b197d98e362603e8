package results_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

func TestTheEarliestFailedRequestOfAnyWorkerIsKept(t *testing.T) {
	plan := results.Plan{Duration: time.Minute, Tick: time.Second, Workers: 2}
	failed := func(cause string, at time.Duration, reply string) results.FailedRequest {
		return results.FailedRequest{At: at, Route: "reads.page", Cause: cause, Reply: reply}
	}
	var file, sent bytes.Buffer
	leader := results.NewRecorder(&file, plan, func(text string) string { return strings.ReplaceAll(text, "s3cret", "[secret]") })
	follower := results.NewRecorder(&sent, plan, func(text string) string { return text })

	leader.FailedRequest(failed("status 500", 900*time.Millisecond, "later"))
	first, _ := leader.Flush(time.Second)
	follower.FailedRequest(failed("status 500", 200*time.Millisecond, "earlier s3cret"))
	for status := range 30 {
		follower.FailedRequest(failed(fmt.Sprint("status ", 400+status), time.Second, ""))
	}
	if err := follower.Finish(time.Second, results.End{At: time.Second}); err != nil {
		t.Fatal(err)
	}
	if err := leader.Absorb(1, sent.Bytes()); err != nil {
		t.Fatal(err)
	}
	second, _ := leader.Flush(2 * time.Second)
	if len(first.FailedRequests) != 1 || len(second.FailedRequests) != 19 {
		t.Errorf("new kinds: %v, and then %v", first.FailedRequests, second.FailedRequests)
	}
	recording, err := results.Read(&file)
	if err != nil {
		t.Fatal(err)
	}
	if got := recording.FailedRequests; len(got) != 20 || got[0].Reply != "earlier [secret]" {
		t.Errorf("got %+v", got)
	}
}
