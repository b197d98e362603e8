package capacity

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/assertions"
)

// Search makes the trials of every variant.
//
// Each trial depends on the one before, so spare workers run ahead: they try
// what would follow a pass and what would follow a failure. Only the trials
// that a lone worker would have made are kept, in its order.
type Search struct {
	// Variants has the settings of each.
	Variants []Settings
	// Workers is how many trials may run at once. With 1, none is made in vain.
	Workers int
	// Busy, if set, says how many of the workers have other work just now.
	Busy func() int
	// RunTrial makes a trial. An error ends the search; a trial that comes with it is still kept.
	RunTrial func(context.Context, Step) (*Trial, error)
	// Keep is given each trial that counts, and Discard each step that was tried in vain.
	Keep    func(variant int, trial Trial) error
	Discard func(Step)
	// Made, if set, has each variant's earlier trials, from which it goes on.
	Made [][]Trial
}

type attempt struct {
	step  Step
	trial *Trial
	err   error
}

type scheduler struct {
	Search
	kept     [][]Trial
	running  map[Step]context.CancelFunc
	dropped  map[Step]bool
	finished map[Step]attempt
	ended    chan attempt
}

// Run returns once no trial is running. If ctx ends, no further one is started.
func (s Search) Run(ctx context.Context) error {
	r := &scheduler{
		Search: s, kept: make([][]Trial, len(s.Variants)), ended: make(chan attempt),
		running: map[Step]context.CancelFunc{}, dropped: map[Step]bool{}, finished: map[Step]attempt{},
	}
	for variant, trials := range s.Made {
		r.kept[variant] = slices.Clone(trials)
	}
	var err error
	for {
		if err == nil && ctx.Err() == nil {
			r.startAndStop(ctx, r.wanted())
		} else if err != nil {
			r.startAndStop(ctx, nil)
		}
		if len(r.running) == 0 {
			break
		}
		r.collect(<-r.ended)
		if err == nil {
			err = r.advance()
		}
	}
	for step := range r.finished {
		s.Discard(step)
	}
	return err
}

// wanted lists the trials most worth a worker: those that are certain to count, and then the nearest guesses.
func (r *scheduler) wanted() (steps []Step) {
	type future struct {
		variant int
		trials  []Trial
	}
	var queue []future
	for variant, trials := range r.kept {
		queue = append(queue, future{variant, trials})
	}
	// Many futures share their steps, so the search for new ones needs an end.
	const futuresPerWorker = 8
	workers := r.Workers
	if r.Busy != nil {
		workers = max(1, workers-r.Busy())
	}
	for i := 0; i < len(queue) && i < len(r.Variants)+futuresPerWorker*workers && len(steps) < workers; i++ {
		f := queue[i]
		step, _, more := r.Variants[f.variant].next(f.trials)
		step.Variant = f.variant
		suppose := func(t Trial) { queue = append(queue, future{f.variant, append(slices.Clip(f.trials), t)}) }
		switch done, known := r.finished[step]; {
		case !more, done.err != nil:
		case known:
			suppose(*done.trial)
		default:
			if !slices.Contains(steps, step) {
				steps = append(steps, step)
			}
			suppose(Trial{Scale: step.Scale, Verdict: assertions.Pass})
			suppose(Trial{Scale: step.Scale, Verdict: assertions.Fail})
		}
	}
	return steps
}

// startAndStop stops the trials that are no longer wanted, and starts others as far as there are workers.
func (r *scheduler) startAndStop(ctx context.Context, wanted []Step) {
	for step, cancel := range r.running {
		if !slices.Contains(wanted, step) {
			r.dropped[step] = true
			cancel()
		}
	}
	for _, step := range wanted {
		if r.running[step] == nil && len(r.running) < r.Workers {
			trialCtx, cancel := context.WithCancel(ctx)
			r.running[step] = cancel
			go func() {
				trial, err := r.RunTrial(trialCtx, step)
				r.ended <- attempt{step, trial, err}
			}()
		}
	}
}

func (r *scheduler) collect(done attempt) {
	r.running[done.step]()
	if r.dropped[done.step] {
		r.Discard(done.step)
	} else {
		r.finished[done.step] = done
	}
	delete(r.running, done.step)
	delete(r.dropped, done.step)
}

// advance keeps the finished trials whose turn has come.
func (r *scheduler) advance() error {
	for variant := range r.kept {
		for {
			step, purpose, more := r.Variants[variant].next(r.kept[variant])
			step.Variant = variant
			done, known := r.finished[step]
			if !more || !known {
				break
			}
			delete(r.finished, step)
			if done.trial != nil {
				done.trial.Purpose = purpose
				r.kept[variant] = append(r.kept[variant], *done.trial)
				done.err = errors.Join(done.err, r.Keep(variant, *done.trial))
			}
			if done.err != nil {
				return done.err
			}
		}
	}
	return nil
}

// maxVariants bounds the product of all --vary flags: each variant is a whole search.
const maxVariants = 64

// Variants turns PATH=A,B,C flags into every combination, each a list of
// PATH=YAML overrides. Without flags there is one variant, which changes nothing.
func Variants(flags []string) ([][]string, error) {
	variants := [][]string{{}}
	var paths []string
	for _, flag := range flags {
		path, list, _ := strings.Cut(flag, "=")
		path = strings.TrimSpace(path)
		values, balanced := splitValues(list)
		switch {
		case !balanced:
			return nil, fmt.Errorf("--vary %s: a bracket or quote has no partner; write lists as in shop.defences=[],[jitter,single-flight]", path)
		case path == "" || slices.Contains(values, ""):
			return nil, fmt.Errorf("--vary %s: the path or a value is missing; write PATH=A,B,C, such as shop.ttl=60s,600s", path)
		case slices.Contains(paths, path):
			return nil, fmt.Errorf("--vary %s: the path is given twice; put all its values in one flag", path)
		case len(slices.Compact(slices.Sorted(slices.Values(values)))) < len(values):
			return nil, fmt.Errorf("--vary %s: a value is given twice; commas part the values, so write 10,000 as 10000", path)
		case len(variants)*len(values) > maxVariants:
			return nil, fmt.Errorf("--vary %s: that makes over %d combinations, each a whole search; give fewer values", path, maxVariants)
		}
		var product [][]string
		for _, variant := range variants {
			for _, value := range values {
				product = append(product, append(slices.Clip(variant), path+"="+value))
			}
		}
		variants, paths = product, append(paths, path)
	}
	return variants, nil
}

// splitValues cuts at the commas outside YAML's brackets and quotes. A YAML parser
// would not do, since ${env:NAME} is a value by itself but not inside a list.
func splitValues(list string) (values []string, balanced bool) {
	var quote, previous byte = 0, ','
	depth, start := 0, 0
	for i := 0; i < len(list) && depth >= 0; i++ {
		switch c := list[i]; {
		case quote == '"' && c == '\\', quote == '\'' && strings.HasPrefix(list[i:], "''"):
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case (c == '"' || c == '\'') && strings.IndexByte(",[{:", previous) >= 0:
			quote = c
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		case c == ',' && depth == 0:
			values, start = append(values, strings.TrimSpace(list[start:i])), i+1
		}
		if i < len(list) && list[i] != ' ' {
			previous = list[i]
		}
	}
	return append(values, strings.TrimSpace(list[start:])), depth == 0 && quote == 0
}
