package target

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/results"
)

func TestStatusesHaveClasses(t *testing.T) {
	for class, statuses := range map[Class][]int{
		NoReply: {0}, Interim: {101}, OK: {200, 204}, NotModified: {304}, Redirected: {301, 303}, Absent: {404, 410}, Invalid: {400, 422},
		Unauthorised: {401, 403}, Conflict: {409}, Throttled: {429}, Refused: {405, 499}, ServerError: {500, 503},
	} {
		for _, status := range statuses {
			if got := (&Reply{Status: status}).Class(); got != class || got.IsRefusal() != (status/100 == 4) {
				t.Errorf("status %d has the class %d, want %d", status, got, class)
			}
		}
	}
	var reply Reply
	reply.SetClass(WrongType)
	if !reply.Class().IsRefusal() {
		t.Error("a class that was set is lost")
	}
	reply.Reset()
	if reply.Class() != NoReply {
		t.Error("a class outlives Reset")
	}
}

// canned gives every request the same reply.
type canned Reply

func (c canned) Do(_ *Request, reply *Reply) { *reply = Reply(c) }

func (canned) Close() {}

func TestAProbeTellsMistakesFromFindings(t *testing.T) {
	config := &Config{Reads: map[string]Read{"page": {Value: &Field{Regex: "(a)"}}}}
	unexpected := func(status int) canned {
		return canned{Fate: results.Unexpected, Status: status, Cause: StatusCause(status)}
	}
	for want, reply := range map[string]canned{
		`<nil> false  "k": status 200, value "7"`:                                    {Status: 200, Value: []byte("7"), HasValue: true},
		`target.reads.page.value: the reply for "k" has nothing`:                     {Status: 200},
		`and that the service is up true`:                                            {Fate: results.Failed, Unsent: true},
		`target.reads.page: reading "k" got status 403; check the headers`:           unexpected(403),
		`<nil> false preflight read "k" on the route page and got: status 503 "k": `: unexpected(503),
	} {
		p := config.Probe(reply, &Request{ID: []byte("k")}, "k")
		if got := fmt.Sprintln(p.Mistake, p.Conclusive, p.Warning, p.Describe(strings.TrimSpace)); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
