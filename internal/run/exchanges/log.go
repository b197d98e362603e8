// Package exchanges keeps the requests that are worth showing to the user, and words them without their secrets:
// the first that failed of each kind, and for check --trace all of them.
package exchanges

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

const (
	maxKinds = 20
	// maxTraced bounds the memory of a trace. check reads each key that the run would write, and those can be many.
	maxTraced = 10_000
)

// Log is a target.Tap for a run in real time. It only stores what it is shown. Masking comes later, so that
// it adds to no request's latency, and knows the tokens that are captured from a reply. A nil Log has nothing.
type Log struct {
	redact func(string) string
	traces bool

	mu     sync.Mutex
	failed []*failure
	traced []target.Transcript
	// untraced counts the requests that came after maxTraced.
	untraced int
}

type failure struct {
	route, cause string
	ended        time.Time
	// worded lets go of the transcript once it has been called.
	worded func() results.FailedRequest
}

// New returns a log of failed requests. redact masks the secrets that the profile knows of.
func New(redact func(string) string) *Log { return &Log{redact: redact} }

// NewTrace returns a log that also keeps every request for WriteTrace.
func NewTrace(redact func(string) string) *Log { return &Log{redact: redact, traces: true} }

// WantsAll implements target.Tap.
func (l *Log) WantsAll() bool { return l.traces }

// WantsFailure implements target.Tap.
func (l *Log) WantsFailure(route, cause string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lacks(route, cause)
}

func (l *Log) lacks(route, cause string) bool {
	return len(l.failed) < maxKinds && !slices.ContainsFunc(l.failed, func(f *failure) bool { return f.route == route && f.cause == cause })
}

// Show implements target.Tap.
func (l *Log) Show(t target.Transcript) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t.Cause != "" && l.lacks(t.Route, t.Cause) {
		l.failed = append(l.failed, &failure{t.Route, t.Cause, time.Now(), sync.OnceValue(func() results.FailedRequest {
			whole := withPrivate(t)
			return newMasker(l.redact, whole).failedRequest(whole)
		})})
	}
	switch {
	case !l.traces:
	case len(l.traced) < maxTraced:
		l.traced = append(l.traced, cutForTrace(withPrivate(t)))
	default:
		l.untraced++
	}
}

// Failures returns the first failed request of each kind, in the order in which they came. now is the present time on the caller's clock.
func (l *Log) Failures(now time.Duration) []results.FailedRequest {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	failed, asked := slices.Clone(l.failed), time.Now()
	l.mu.Unlock()
	var all []results.FailedRequest
	for _, f := range failed {
		request := f.worded()
		request.At = now - asked.Sub(f.ended)
		all = append(all, request)
	}
	return all
}

// Explain adds to an error from before the load the first few requests that had failed by then.
func (l *Log) Explain(err error) error {
	const maxExplained = 5
	failures := l.Failures(0)
	for _, f := range failures[:min(len(failures), maxExplained)] {
		err = errors.Join(err, errors.New("failed: "+f.String()))
	}
	return err
}

// ForgetFailures makes the next failed request of each kind the first.
func (l *Log) ForgetFailures() {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failed = nil
}
