package results

import "time"

// Readout is one read that was sent to check on a write. It is in no Cell and no Sighting.
type Readout struct {
	Sent  time.Duration `json:"sent"`
	Ended time.Duration `json:"ended"`
	// Problem says why it showed nothing. The fields below mean nothing then.
	Problem string  `json:"problem,omitempty"`
	Value   Value   `json:"value,omitzero"`
	Version Version `json:"version,omitzero"`
	// Original is set if the key held this value before the run.
	Original bool `json:"original,omitempty"`
	Hit      bool `json:"hit,omitempty"`
}

// Audit is what the source of truth held of a written key, after the run and before restoring.
type Audit struct {
	Key string `json:"key"`
	// Route is the read route that reaches the source of truth.
	Route string `json:"route"`
	// Stored is the last read on it.
	Stored Readout `json:"stored"`
	// Late is set if the key changed there in the last quarter of the time allowed for settling.
	Late bool `json:"late,omitempty"`
	// Elsewhere has a read on each other route that shows the key's writes, sent just
	// before Stored. It is empty if the latest write had arrived in time.
	Elsewhere []Readout `json:"elsewhere,omitempty"`
}

// Audit records what became of a written key.
func (r *Recorder) Audit(a Audit) {
	elsewhere := make([]Readout, len(a.Elsewhere))
	for i, look := range a.Elsewhere {
		elsewhere[i] = r.redactReadout(look)
	}
	a.Stored, a.Elsewhere = r.redactReadout(a.Stored), elsewhere
	r.add(record{Audit: &a})
}

func (r *Recorder) redactReadout(look Readout) Readout {
	look.Problem, look.Value.Text = r.redact(look.Problem), r.redact(look.Value.Text)
	return look
}
