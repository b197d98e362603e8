package summary

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/html"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/search/explore"
)

const findingsDir = "findings"

// Folder is where an exploration is saved.
type Folder struct {
	// Path is empty for a new folder in cachedrill-runs, until Create has made it.
	Path      string
	Profile   *profile.Profile
	Simulated bool
	// Command repeats the exploration, and Repeat gives the command that runs a profile which it saved. Neither has a secret.
	Command []string
	Repeat  func(file string) []string

	// runs has each finding's trial in words, which take a while to find.
	runs map[*explore.Trial]*report.View
	// written has the text of each finding's profile, by its path.
	written map[string][]byte
}

// Create claims the folder as a run would.
func (f *Folder) Create(now time.Time) (err error) {
	f.runs, f.written = map[*explore.Trial]*report.View{}, map[string][]byte{}
	f.Path, err = saved.CreateSearch(f.Path, f.Profile.Name+"-explore", now, findingsDir)
	return err
}

// Discard removes the files of an exploration that made no trial.
func (f *Folder) Discard() { saved.DiscardSearch(f.Path) }

// Save replaces the findings' profiles, explore.json and report.html. A reader sees the old file or the new, never a part.
// ending is nil while the exploration runs. The view is returned even with an error.
func (f *Folder) Save(r *explore.Report, ending *Ending) (*report.Exploration, error) {
	view, err := f.view(r, ending)
	// A profile comes before the file that names it, and goes after that has ceased to.
	for i, finding := range r.Findings {
		err = errors.Join(err, f.saveFinding(finding.Profile, view.Findings[i]))
	}
	err = errors.Join(err,
		saved.Render(f.Path, saved.ExploreFile, func(w io.Writer) error { return report.WriteJSON(w, view) }),
		saved.Render(f.Path, saved.HTMLFile, func(w io.Writer) error { return html.Exploration(w, view) }))
	if err != nil {
		return view, fmt.Errorf("the exploration could not be saved: %w; free some space, or use another --out", err)
	}
	f.forgetAllBut(r.Findings)
	return view, nil
}

// forgetAllBut drops what belongs to findings that were merged into others, or shrunk since.
func (f *Folder) forgetAllBut(findings []explore.Finding) {
	for file := range f.written {
		if !slices.ContainsFunc(findings, func(found explore.Finding) bool { return profileOf(found.ID) == file }) {
			_ = os.Remove(filepath.Join(f.Path, file)) // nothing names it any more
			delete(f.written, file)
		}
	}
	maps.DeleteFunc(f.runs, func(trial *explore.Trial, _ *report.View) bool {
		return !slices.ContainsFunc(findings, func(found explore.Finding) bool { return found.Trial == trial })
	})
}

func (f *Folder) saveFinding(p *profile.Profile, finding report.Finding) error {
	file := filepath.Join(f.Path, finding.Profile)
	text, err := p.Standalone(f.comment(finding), filepath.Dir(file))
	if err != nil {
		return err
	}
	if bytes.Contains(text, []byte(secrets.Mask)) {
		text = append(text, "# A credential that was typed into the profile is masked above. Put ${env:NAME} in its place.\n"...)
	}
	if bytes.Equal(text, f.written[finding.Profile]) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	f.written[finding.Profile] = text
	return saved.Replace(file, text)
}

// comment heads a finding's profile. Text from outside is sanitized, so that no line break in it can end the comment.
func (f *Folder) comment(finding report.Finding) string {
	const width = 110
	var lines []string
	add := func(indent, text string) {
		lines = append(lines, indent+strings.Join(report.Wrap(report.Sanitize(text), width), "\n  "+indent))
	}
	add("", fmt.Sprintf("Found by exploring %s: %s.", f.Profile.Name, strings.Join(finding.FoundBy, "; ")))
	add("", fmt.Sprintf("It breaks %s: %s.", finding.Bound, finding.Reason))
	for _, line := range finding.CauseLines() {
		add("  ", line)
	}
	if len(finding.AlsoBroke) > 0 {
		add("", "The same failure also broke "+strings.Join(finding.AlsoBroke, "; ")+".")
	}
	add("", "Repeats: "+finding.Repeats()+".")
	// The command is not wrapped, so that it can be copied.
	return strings.Join(append(lines, "To run it, as a regression test that passes once the failure is mended:", "  "+report.Sanitize(finding.Command)), "\n")
}
