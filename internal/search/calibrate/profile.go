package calibrate

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/profile/calibration"
	"github.com/cachedrill/cachedrill/internal/report/saved"
)

// onShop loads some traffic against a shop, at the run's scale.
func (r *run) onShop(t traffic, shop string, set ...string) (*profile.Profile, error) {
	text, err := t.yaml(trafficKeys...)
	if err != nil {
		return nil, err
	}
	p, err := profile.Parse(filepath.Join(r.dir, saved.ProfileFile), append(text, shop...), profile.Options{Scale: r.rec.Plan.Scale, Set: set})
	if err != nil {
		return nil, fmt.Errorf("%s: its traffic cannot be simulated:\n%w", r.dir, err)
	}
	return p, nil
}

// shopYAML nests the settings by their keys, each block where its first key is.
func (m *model) shopYAML() string {
	var out strings.Builder
	writeBlock(&out, m.settings, 0)
	return out.String()
}

func writeBlock(out *strings.Builder, settings []setting, depth int) {
	for len(settings) > 0 {
		first := settings[0]
		path := strings.Split(first.Key, ".")
		fmt.Fprintf(out, "%s%s:", strings.Repeat("  ", depth), path[depth])
		if depth == len(path)-1 {
			fmt.Fprintf(out, " %s  # %s\n", first.text, first.Basis)
			settings = settings[1:]
			continue
		}
		out.WriteString("\n")
		inside := func(s setting) bool { return strings.HasPrefix(s.Key, strings.Join(path[:depth+1], ".")+".") }
		writeBlock(out, slices.DeleteFunc(slices.Clone(settings), func(s setting) bool { return !inside(s) }), depth+1)
		settings = slices.DeleteFunc(slices.Clone(settings), inside)
	}
}

// profileYAML is the whole profile. Its comment has only calibration's own words.
func (m *model) profileYAML(t traffic, comment string, fit calibration.Fit) ([]byte, error) {
	head, err := t.yaml("name", "seed", "duration")
	if err != nil {
		return nil, err
	}
	load, err := t.yaml("keys", "workloads", "assertions")
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	fmt.Fprintf(&out, "# Written by cachedrill calibrate. %s\n%scalibration_fit: %s\n\n%s\n%s\n", comment, head, fit, m.shopYAML(), load)
	out.WriteString("# If you change a value above, remove its range here.\ncalibration:\n")
	for _, s := range m.settings {
		fmt.Fprintf(&out, "  - key: %s\n    basis: %s\n    source: %q\n", s.Key, s.Basis, s.Source)
		if s.Worst != "" {
			fmt.Fprintf(&out, "    worst: %q\n", s.Worst)
		}
		if s.Best != "" {
			fmt.Fprintf(&out, "    best: %q\n", s.Best)
		}
	}
	return out.Bytes(), nil
}
