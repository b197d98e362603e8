package results

// Requests is Request for several that ended together.
func (r *Recorder) Requests(outcomes []*Outcome) {
	r.tallyMu.Lock()
	defer r.tallyMu.Unlock()
	for _, o := range outcomes {
		r.tally.add(o)
	}
}
