// Package drill runs or simulates a profile from a Go program, usually a test, and returns the verdict.
//
// A run is that of the cachedrill command, with the same care for the system: it reaches only loopback and
// runs no command unless Options allow it, locks what it changes, notes each undo in a journal first, and
// restores each written key and reads it back. Cancelling the context stops the load and puts everything
// back. The package prints nothing, and its errors name the command's flag for each option.
//
// One protection is missing. The command starts itself a second time as a watchdog, which a library cannot
// do with its caller's program. So if the process dies during a run, as at a panic, a Ctrl-C or the timeout of
// go test, its faults and written keys stay until someone runs "cachedrill undo" on the run's folder. That
// costs nothing if the whole system dies too. Against a server, cache or database that outlives the test,
// set Options.Out, and give a context that ends at a signal and well before the test's deadline.
package drill

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/internal/run/runner/trials"
	"github.com/cachedrill/cachedrill/internal/shop/stack"
	"github.com/cachedrill/cachedrill/profiles/builtin"
	"github.com/cachedrill/cachedrill/results"
)

// Profile is where a profile comes from. Make one with File, Builtin or YAML.
type Profile struct {
	name string
	read func(name string) ([]byte, error)
}

// File is the profile in a file. Its key files, logs and commands are relative to the file's folder.
func File(path string) Profile { return Profile{path, profile.Read} }

// Builtin is one of the profiles that "cachedrill list" shows. They run on the reference shop.
func Builtin(name string) Profile { return Profile{name, builtin.YAML} }

// YAML is a profile's text. It is read as if from drill.yaml in the working directory.
func YAML(text string) Profile {
	return Profile{"drill.yaml", func(string) ([]byte, error) { return []byte(text), nil }}
}

// Options are the flags of "cachedrill run". The zero value runs the profile as it is written.
type Options struct {
	// URL, if set, is the profile's target.url, such as that of an httptest server.
	URL string
	// Naive applies the profile's naive overrides, and then Set those in the form PATH=YAML.
	Naive bool
	Set   []string
	// Seed, if set, replaces the profile's.
	Seed *uint64
	// Scale multiplies every read rate. 0 stands for 1.
	Scale float64
	// Allow lists the hosts outside loopback that may be contacted. AllowExec lets the profile run its commands.
	Allow     []string
	AllowExec bool
	// Out is a new or empty folder for the recording, the reports and the journal. The default is one below
	// cachedrill in os.UserCacheDir, which is removed unless something is left to undo. As with the command,
	// a run is refused while another in the same parent folder has left changes behind.
	Out string
	// Labels are saved with the run, such as the commit that it tested.
	Labels results.Labels
	// Log, if set, is given each warning and step, one at a time, and nothing after the run has returned.
	Log func(line string)
}

// Result is a judged run. A broken bound is a verdict, and no error.
type Result struct {
	Judgement assertions.Judgement
	Recording *results.Recording
	// Text is what the command would print, without colours.
	Text string
}

// Passed reports whether every bound held. An inconclusive run has not passed.
func (r *Result) Passed() bool { return r.Judgement.Verdict == assertions.Pass }

// NotUndoneError says what a run could not put back. The command exits with 4 then.
type NotUndoneError struct {
	// Dir is the run's folder, for "cachedrill undo".
	Dir    string
	Faults []results.Step
	Keys   []results.Unrestored
	text   string
}

// Error says what to do by hand, and how to try again.
func (e *NotUndoneError) Error() string { return e.text }

// Run sends a profile's load, applies its chaos, puts everything back and judges its assertions.
//
// If the run is refused, there is only an error. A run that began has a Result, as long as its recording can be read,
// and also an error if it left something behind (*NotUndoneError), could not be saved, or was ended by ctx (ctx.Err).
func Run(ctx context.Context, p Profile, options Options) (*Result, error) {
	return perform(ctx, "run", p, options)
}

// Simulate is Run in virtual time, for a profile with a shop block. One seed gives one result.
func Simulate(ctx context.Context, p Profile, options Options) (*Result, error) {
	return perform(ctx, "simulate", p, options)
}

func perform(ctx context.Context, verb string, source Profile, o Options) (*Result, error) {
	known := &secrets.Registry{}
	masked := func(err error) error {
		if err == nil {
			return nil
		}
		return errors.New(known.Redact(err.Error()))
	}
	if err := o.Labels.Validate(); err != nil {
		return nil, err
	}
	permissions := connect.Permissions{Hosts: o.Allow, Exec: o.AllowExec}
	p, options, err := source.load(o, known)
	if err != nil {
		return nil, masked(err)
	}
	job := runner.Job{Profile: p, Command: runner.Command(verb, source.name, options, permissions), Labels: o.Labels, Out: o.Out}
	keep := o.Out != ""
	if !keep {
		job.Out, err = temporaryFolder(p)
		if err != nil {
			return nil, fmt.Errorf("the run has no folder: %w; name one in Options.Out", err)
		}
		if err := refuseAbandonedFaults(p, job.Out); err != nil {
			_ = os.Remove(job.Out) // it is empty
			_ = os.Remove(filepath.Dir(job.Out))
			return nil, err
		}
	}
	say, silence := oneAtATime(o.Log, known)
	r := runner.Runner{Access: connect.Access{Permissions: permissions, Stack: stack.Embedded}, Watch: runner.Watch{Say: say}, Simulated: verb == "simulate", WholeRecording: true}
	if r.Simulated {
		job.Doubt = trials.ModelDoubt(ctx, p, say)
	}
	done, err := r.Run(ctx, job)
	silence()
	keep = keep || err == nil && done.NotUndone != nil
	if !keep {
		_ = os.RemoveAll(job.Out)            // at worst it takes up room
		_ = os.Remove(filepath.Dir(job.Out)) // unless another run is there
	}
	if err != nil {
		return nil, errors.Join(masked(err), ctx.Err())
	}

	err = errors.Join(masked(done.SaveErr), ctx.Err())
	if done.NotUndone != nil {
		left := runner.Redact(done.Left, known)
		err = errors.Join(err, &NotUndoneError{Dir: job.Out, Faults: left.Faults, Keys: left.Keys, text: known.Redact(done.NotUndone.Error())})
	}
	if done.Report == nil {
		return nil, err
	}
	view := done.Report
	if !keep {
		view = report.NewView(report.Run{Recording: view.Recording, Judgement: view.Judgement, AfterKill: view.AfterKill})
	}
	var text strings.Builder
	_ = view.Terminal(&text, report.Style{Details: true}) // a Builder takes everything
	return &Result{Judgement: view.Judgement, Recording: view.Recording, Text: known.Redact(text.String())}, err
}

func (source Profile) load(o Options, known *secrets.Registry) (*profile.Profile, profile.Options, error) {
	options := profile.Options{Naive: o.Naive, Set: o.Set, Seed: o.Seed, Scale: o.Scale, Secrets: known}
	if o.URL != "" {
		options.Set = append(slices.Clip(o.Set), "target.url="+strconv.Quote(o.URL))
	}
	if source.read == nil {
		return nil, options, errors.New("there is no profile; make one with drill.File, drill.Builtin or drill.YAML")
	}
	if err := runner.CheckScale(cmp.Or(o.Scale, 1)); err != nil {
		return nil, options, err
	}
	text, err := source.read(source.name)
	if err != nil {
		return nil, options, err
	}
	p, err := profile.Parse(source.name, text, options)
	return p, options, err
}

// temporaryFolder has a parent for each target. A killed test then holds up later runs against the
// system that it changed, but not those against other test servers, for which its journal means nothing.
func temporaryFolder(p *profile.Profile) (dir string, err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	url, _ := template.Expand(p.Target.URL, p.Secrets().Env) // preflight reports a missing variable
	parent := filepath.Join(cache, "cachedrill", fmt.Sprintf("%.8x", sha256.Sum256([]byte(url))))
	for range 5 { // a run that ends just now removes the parent
		_ = os.MkdirAll(parent, 0o700) // MkdirTemp reports it
		dir, err = os.MkdirTemp(parent, "run-")
		if err == nil {
			break
		}
	}
	return dir, err
}

// refuseAbandonedFaults has a run with faults heed what was left beside any target's folders,
// since a fault on a cache or a database outlasts the test server in front of it.
func refuseAbandonedFaults(p *profile.Profile, folder string) error {
	if len(p.Chaos) == 0 || p.Ephemeral() {
		return nil
	}
	root := filepath.Join(folder, "..", "..")
	parents, err := os.ReadDir(root)
	for _, parent := range parents {
		err = errors.Join(err, runner.RefuseAbandoned(filepath.Join(root, parent.Name(), "run")))
	}
	return err
}

// oneAtATime passes lines on to log until silence is called. An interrupted
// preflight may still say something later, and testing.T.Log would panic at that.
func oneAtATime(log func(string), known *secrets.Registry) (say func(string), silence func()) {
	var mu sync.Mutex
	say = func(line string) {
		mu.Lock()
		defer mu.Unlock()
		if log != nil {
			log(known.Redact(line))
		}
	}
	return say, func() {
		mu.Lock()
		defer mu.Unlock()
		log = nil
	}
}
