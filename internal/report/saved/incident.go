package saved

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/cachedrill/cachedrill/internal/base/inputfile"
	"github.com/cachedrill/cachedrill/internal/profile/incident"
	"github.com/cachedrill/cachedrill/results"
)

// IncidentFile has the incident that the reports draw. It replaces the recording's own, since one can be given after the run.
const IncidentFile = "incident.json"

func writeIncident(dir string, in *results.Incident) error {
	if in == nil {
		return nil
	}
	return Render(dir, IncidentFile, func(w io.Writer) error { return json.NewEncoder(w).Encode(in) })
}

func readIncident(dir string, rec *results.Recording) error {
	path := filepath.Join(dir, IncidentFile)
	text, _, err := inputfile.Settings.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	var in results.Incident
	if json.Unmarshal(text, &in) != nil || incident.Check(&in) != nil {
		return fmt.Errorf("%s is not an incident that cachedrill saved; remove it", path)
	}
	rec.Plan.Incident = &in
	return nil
}
