package profile

import (
	"fmt"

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

func noIncident(source string, cause error) error {
	const remedy = `make such a file from a dashboard's export, as in "cachedrill fit --hit-ratio FILE --window 1m"`
	if cause != nil {
		return fmt.Errorf("%w\n--incident takes a profile with an incident key; %s", cause, remedy)
	}
	return fmt.Errorf("%s has no incident key; %s", source, remedy)
}
