package fleet

import (
	"context"
	"errors"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/internal/run/runner"
)

// pollRequest is the launcher's heartbeat and question. It says how much it has, so any poll can be lost or repeated.
// The encryption, Number, Self and a refusal must never change: they are how a pod of another version says so.
type pollRequest struct {
	// Number grows, so that a recorded poll cannot keep a run alive.
	Number uint64 `json:"number"`
	// Self is the process that is meant, once the launcher knows it.
	Self      string `json:"self,omitempty"`
	Recording int64  `json:"recording,omitempty"`
	Journal   int64  `json:"journal,omitempty"`
	Said      int    `json:"said,omitempty"`
	Stop      bool   `json:"stop,omitempty"`
	Leaving   bool   `json:"leaving,omitempty"`
	// Troubles has the lines of podProxy.Troubles. As bytes, their size in JSON is known.
	Troubles []byte `json:"troubles,omitempty"`
}

// pollResponse answers a poll.
type pollResponse struct {
	Self      string         `json:"self"`
	Said      []string       `json:"said,omitempty"`
	Progress  *live.Progress `json:"progress,omitempty"`
	Recording []byte         `json:"recording,omitempty"`
	Journal   []byte         `json:"journal,omitempty"`
	// More is set if a file goes on beyond this reply.
	More  bool         `json:"more,omitempty"`
	Final *finalStatus `json:"ending,omitempty"`
}

// finalStatus is how the run ended, as far as the leader or the standby knows.
type finalStatus struct {
	// Refusal says why the leader sent no load, or why the standby did not try to undo.
	Refusal string        `json:"refusal,omitempty"`
	Unsaved string        `json:"unsaved,omitempty"`
	Left    run.Leftovers `json:"left"`
}

const (
	interrupted = "interrupted"
	// maxSaid bounds the memory for messages. The pod's log has them all.
	maxSaid = 1000
)

// statusServer answers the launcher's polls, on the leader and on the standby.
type statusServer struct {
	*node
	stop func(reason string)

	mu     sync.Mutex
	polls  uint64
	polled bool
	// dueBy is when the launcher counts as gone.
	dueBy        time.Duration
	launcherLeft bool
	said         []string
	troubles     []byte
	progress     *live.Progress
	final        *finalStatus
}

func (s *statusServer) say(line string) {
	line = s.Secrets.Redact(line)
	s.Log(line)
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.said) < maxSaid {
		s.said = append(s.said, line)
	}
}

func (s *statusServer) show(progress live.Progress) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.progress = &progress
}

// expect gives the launcher that long to come.
func (s *statusServer) expect(within time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dueBy = s.clock.Now() + within
}

func (s *statusServer) launcher() (polled, gone bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.polled, s.launcherLeft || s.clock.Now() > s.dueBy
}

// podTroubles says why pods are missing, which only the launcher can ask the cluster.
func (s *statusServer) podTroubles() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.FieldsFunc(string(s.troubles), func(r rune) bool { return r == '\n' })
}

// finish serves the final status until the launcher has it or is gone. A pod that Kubernetes told to end waits only for Silence.
func (s *statusServer) finish(ctx context.Context, end finalStatus) (delivered bool) {
	end.Left = runner.Redact(end.Left, s.Secrets)
	if end.Left.Any() {
		s.Log(end.Left.Error())
	}
	s.mu.Lock()
	s.final = &end
	s.mu.Unlock()
	unhurried := s.clock.Now()
	s.until(func() bool {
		if ctx.Err() == nil {
			unhurried = s.clock.Now()
		}
		_, gone := s.launcher()
		return gone || s.clock.Now()-unhurried > s.timing.Silence
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.launcherLeft
}

func (s *statusServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var poll pollRequest
	sealed, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxPollSize))
	if err == nil {
		err = s.trust.unwrap(sealed, pollPurpose(s.Index), &poll)
	}
	var reply pollResponse
	if err == nil {
		reply, err = s.receive(poll)
	}
	if err != nil {
		http.Error(w, "this is for the launcher of one run", http.StatusForbidden)
		return
	}
	// The files are read after the final status, so that they are whole if that is set.
	if poll.Self == s.self && !poll.Leaving {
		err = s.attachFiles(poll, &reply)
	}
	if err == nil {
		sealed, err = s.trust.wrap(reply, sealed)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	_, _ = w.Write(sealed) // the launcher asks again
}

func (s *statusServer) receive(poll pollRequest) (pollResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if poll.Number <= s.polls {
		return pollResponse{}, errors.New("an old poll")
	}
	s.polls = poll.Number
	if poll.Self != s.self {
		return pollResponse{Self: s.self}, nil
	}
	if poll.Stop {
		s.stop(interrupted)
	}
	s.troubles = poll.Troubles
	s.polled, s.launcherLeft, s.dueBy = true, s.launcherLeft || poll.Leaving, s.clock.Now()+s.timing.Abandon
	reply := pollResponse{Self: s.self, Said: s.said[min(max(poll.Said, 0), len(s.said)):], Progress: s.progress, Final: s.final}
	s.progress = nil
	return reply, nil
}

func (s *statusServer) attachFiles(poll pollRequest, reply *pollResponse) (err error) {
	reply.Recording, err = readFrom(filepath.Join(s.dir, saved.RecordingFile), poll.Recording, chunkSize)
	if err != nil {
		return err
	}
	reply.Journal, err = readFrom(filepath.Join(s.dir, journal.File), poll.Journal, chunkSize)
	reply.More = len(reply.Recording) == chunkSize || len(reply.Journal) == chunkSize
	return err
}
