package trend

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/saved"
)

const (
	maxRuns = 10_000
	// maxDepth allows for downloaded CI artifacts, such as nightly/2026-03-01/drill/results.
	maxDepth = 4
)

// Series is the complete runs of one profile, oldest first, and those that were left out. It has at least one run.
type Series struct {
	runs         []*run
	order        report.RunOrder
	skipped      []report.SkippedRun
	skippedSince int
}

// Read reads the runs in dirs, each a run or a folder of runs. It keeps those with
// the profile of the run in like or, if that is empty, with the one that most have.
func Read(dirs []string, like string) (Series, error) {
	f := finder{seen: map[string]bool{}}
	for _, dir := range dirs {
		info, err := os.Stat(dir)
		if err != nil {
			return Series{}, fmt.Errorf("%s: %w; name a run or a folder of runs", dir, errors.Unwrap(err))
		}
		if !info.IsDir() { // a shell's nightly/* may well match a file
			f.noRun(dir, "it is a file")
		} else if !f.search(filepath.Clean(dir), 0) {
			f.noRun(dir, "there is none in it")
		}
	}
	if len(f.runs) > maxRuns {
		return Series{}, fmt.Errorf("there are over %s runs; name fewer folders", units.Count(maxRuns))
	}
	var model *run
	if like != "" {
		model = readRun(like)
		if model.values == nil {
			return Series{}, fmt.Errorf("--like %s; name the folder of one run", model.skip)
		}
	}
	s := choose(readAll(f.runs), model)
	s.skipped = append(s.skipped, f.skipped...)
	if len(s.runs) == 0 {
		lines := []string{"there is no run to follow; name runs that were saved with --out, or their folder"}
		for _, skipped := range s.skipped[:min(len(s.skipped), 5)] {
			lines = append(lines, report.Sanitize(skipped.String()))
		}
		return s, errors.New(strings.Join(lines, "\n"))
	}
	return s, nil
}

// finder lists the folders of runs.
type finder struct {
	runs    []string
	skipped []report.SkippedRun
	// seen has the real paths, so that a link such as "latest" adds no run.
	seen map[string]bool
}

func (f *finder) noRun(dir, reason string) {
	f.skipped = append(f.skipped, report.SkippedRun{Dir: dir, Kind: report.SkipNoRun, Reason: reason})
}

// search reports whether it has accounted for dir, by a run in it or by a reason.
func (f *finder) search(dir string, depth int) bool {
	path, _ := filepath.Abs(dir) // if either fails, so does reading the folder
	path, _ = filepath.EvalSymlinks(path)
	if f.seen[path] || len(f.runs) > maxRuns {
		return true
	}
	f.seen[path] = true
	if exists(dir, saved.RecordingFile) || exists(dir, saved.SummaryFile) {
		f.runs = append(f.runs, dir)
		return true
	}
	entries, err := os.ReadDir(dir)
	switch {
	case err != nil:
		f.noRun(dir, err.Error())
		return true
	case len(saved.Trials(dir)) > 0:
		f.noRun(dir, "it is a search, whose trials are different tests")
		return true
	case depth == maxDepth:
		return false
	}
	// Links come last, so that a run goes by its own name.
	slices.SortStableFunc(entries, func(a, b fs.DirEntry) int { return cmp.Compare(a.Type()&fs.ModeSymlink, b.Type()&fs.ModeSymlink) })
	var found bool
	var empty []string
	for _, entry := range entries {
		inner := filepath.Join(dir, entry.Name())
		info, err := os.Stat(inner)
		switch {
		case err != nil || !info.IsDir() || strings.HasPrefix(entry.Name(), "."):
		case f.search(inner, depth+1):
			found = true
		default:
			empty = append(empty, inner)
		}
	}
	if found && depth == 0 {
		for _, inner := range empty {
			f.noRun(inner, "there is none in it")
		}
	}
	return found
}

func readAll(dirs []string) []*run {
	runs := make([]*run, len(dirs))
	var readers sync.WaitGroup
	var taken atomic.Int64
	for range runtime.GOMAXPROCS(0) {
		readers.Go(func() {
			for i := taken.Add(1) - 1; i < int64(len(dirs)); i = taken.Add(1) - 1 {
				runs[i] = readRun(dirs[i])
			}
		})
	}
	readers.Wait()
	return runs
}

// choose keeps the runs that are the same test as model, which may be nil.
func choose(all []*run, model *run) (s Series) {
	usable := func() []*run { return slices.DeleteFunc(slices.Clone(all), func(r *run) bool { return r.skip != nil }) }
	_, earlier := orderOf(usable())
	slices.SortStableFunc(all, earlier)
	if model == nil {
		model = commonest(usable())
	}
	first := map[time.Time]*run{}
	for _, r := range usable() {
		original := first[r.Started.UTC()]
		switch difference := r.differsFrom(model); {
		case difference != "":
			r.leaveOut(report.SkipOther, difference)
		case original != nil && !r.Started.IsZero() && original.Labels.String() == r.Labels.String() && original.Load == r.Load:
			r.leaveOut(report.SkipCopy, "it is the same run as "+original.dir)
		default:
			first[r.Started.UTC()] = r
		}
	}

	s.runs = usable()
	s.order, earlier = orderOf(s.runs)
	slices.SortStableFunc(s.runs, earlier)
	for _, r := range all {
		if r.skip == nil {
			continue
		}
		s.skipped = append(s.skipped, *r.skip)
		if len(s.runs) > 0 && r.skip.Kind != report.SkipCopy && earlier(s.runs[len(s.runs)-1], r) < 0 {
			s.skippedSince++
		}
	}
	return s
}

// commonest is a run of the test that most runs are, and of the latest of several such.
func commonest(runs []*run) (best *run) {
	type test struct {
		model *run
		count int
	}
	var tests []*test
	most := 0
	for _, r := range runs {
		at := slices.IndexFunc(tests, func(t *test) bool { return r.differsFrom(t.model) == "" })
		if at < 0 {
			at, tests = len(tests), append(tests, &test{model: r})
		}
		t := tests[at]
		t.count++
		if t.count >= most {
			best, most = t.model, t.count
		}
	}
	return best
}

var digits = regexp.MustCompile(`[0-9]+`)

// orderOf picks what puts these runs in order. Simulated runs record no time. They go by
// name if their names differ only in numbers, since copying a folder changes the times of its files.
func orderOf(runs []*run) (report.RunOrder, func(a, b *run) int) {
	padded := func(r *run) string {
		return digits.ReplaceAllStringFunc(r.dir, func(number string) string { return fmt.Sprintf("%020s", number) })
	}
	byName := func(a, b *run) int { return strings.Compare(padded(a), padded(b)) }
	shape := func(r *run) string { return digits.ReplaceAllString(r.dir, "0") }
	by := func(moment func(*run) time.Time) func(a, b *run) int {
		return func(a, b *run) int {
			if moment(a).Equal(moment(b)) {
				return byName(a, b)
			}
			return moment(a).Compare(moment(b))
		}
	}
	switch {
	case !slices.ContainsFunc(runs, func(r *run) bool { return r.Started.IsZero() }):
		// A run that was killed has no summary, and so only the time of its files.
		return report.ByStart, by(func(r *run) time.Time { return cmp.Or(r.Started, r.written) })
	case !slices.ContainsFunc(runs, func(r *run) bool { return shape(r) != shape(runs[0]) }):
		return report.ByName, byName
	}
	return report.ByFileTime, by(func(r *run) time.Time { return r.written })
}
