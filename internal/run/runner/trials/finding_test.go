package trials

import (
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/profile"
)

func TestSweepAFindingsTextGivesItsTrialsRecording(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"refill-race", "poisoning"} {
		p, err := profile.Load(name, profile.Options{Naive: true, Scale: 0.1})
		if err != nil {
			t.Fatal(err)
		}
		s := p.Schedule()
		s.Seed, s.Duration = 99, s.Duration+time.Second
		trial, err := p.WithSchedule(s)
		if err != nil {
			t.Fatal(err)
		}
		dir := t.TempDir()
		text, err := trial.Standalone("A finding.", dir)
		if err != nil {
			t.Fatal(err)
		}
		finding, err := profile.Parse(filepath.Join(dir, "1.yaml"), text, profile.Options{})
		if err != nil {
			t.Fatal(err)
		}
		first, err := new(Simulation).Try(t.Context(), trial)
		if err != nil {
			t.Fatal(err)
		}
		again, err := new(Simulation).Try(t.Context(), finding)
		if err != nil || !reflect.DeepEqual(first.Recording, again.Recording) {
			t.Errorf("%s gives another recording (%v) as\n%s", name, err, text)
		}
	}
}
