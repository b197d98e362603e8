package profile

import (
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
	"github.com/cachedrill/cachedrill/internal/profile/incident"
	"github.com/cachedrill/cachedrill/results"
)

const incidentKey = "incident"

// LoadIncident reads the incident of a profile, which needs no other key.
func LoadIncident(source string) (*results.Incident, error) {
	text, err := Read(source)
	if err != nil {
		return nil, err
	}
	document, err := yamldoc.Parse(source, text)
	if err == nil {
		err = include(document, nil)
	}
	if err != nil || !document.Has(incidentKey) {
		return nil, noIncident(source, err)
	}
	var only struct {
		Incident incident.Block `yaml:"incident"`
	}
	own := document.Only([]string{incidentKey})
	if err := yamldoc.Decode(own, &only); err != nil {
		return nil, own.Locate(err)
	}
	read, err := only.Incident.Read()
	return read, own.Locate(problem.Under(incidentKey, err))
}

// checkIncident refuses to replay the incident's own log at another pace than its lines, which would then
// be compared with the wrong moments. A log of another time is only a source of load, at any speed.
func (p *Profile) checkIncident() error {
	in, err := p.Incident.Read()
	if in == nil || err != nil || in.Began.IsZero() {
		return err
	}
	var length time.Duration
	for _, line := range in.Lines {
		length = max(length, line.First+line.Step*time.Duration(len(line.Values)))
	}
	for _, w := range p.Workloads {
		from, to := w.Logged()
		if w.Speed != in.Compress && to.After(in.Began) && from.Before(in.Began.Add(length)) {
			return problem.At("compress", "the lines run at %v times the incident's pace, and the workload %q replays its log at speed %v; make the two the same",
				in.Compress, w.Name, w.Speed)
		}
	}
	return nil
}

func noIncident(source string, cause error) error {
	const remedy = `make such a file from a dashboard's export, as in "cachedrill fit --hit-ratio FILE --window 1m"`
	if cause != nil {
		return fmt.Errorf("%w\n--incident takes a profile with an incident key; %s", cause, remedy)
	}
	return fmt.Errorf("%s has no incident key; %s", source, remedy)
}
