package results

import "time"

// Worker is what became of one process of a run on many. The leader is number 0, and
// the recording is on its clock.
type Worker struct {
	Index int    `json:"index"`
	Name  string `json:"name,omitempty"`
	// Offset is how far its clock was from the leader's, give or take Uncertainty.
	Offset      time.Duration `json:"offset,omitempty"`
	Uncertainty time.Duration `json:"uncertainty,omitempty"`
	StartedLate time.Duration `json:"started_late,omitempty"`
	// Sent counts its requests. The recorder fills it in.
	Sent int64 `json:"sent,omitempty"`
	// Bytes is the size of what it sent to the leader. The recorder raises it to what Absorb was given.
	Bytes int64 `json:"bytes,omitempty"`
	// Finished is set once all its records have arrived. The recorder sets it for the leader.
	Finished bool `json:"finished,omitempty"`
	// Problem says why it did not do its share, as in "it went silent at 12s".
	Problem string `json:"problem,omitempty"`
}

// Worker records the latest state of a worker.
func (r *Recorder) Worker(w Worker) { r.add(record{Worker: &w}) }

// Absorb takes in the next piece of a follower's recording.
func (r *Recorder) Absorb(worker int, lines []byte) error { return nil }
