package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/inputfile"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/search/capacity"
)

// searchPlan makes the profile of each trial.
type searchPlan struct {
	console      *console
	name, source string
	// text is the file as it was at the start, so that an edit cannot change a search midway. A built-in has none.
	text    []byte
	options profile.Options
	// variants has the overrides of each variant, and seeds its first seed.
	variants [][]string
	seeds    []uint64
	// verb and accessArgs begin and end the command that repeats a trial.
	verb       string
	accessArgs []string
}

// planSearch loads every variant at both ends of the search, so that a mistake in the last does not wait for hours.
func (c *console) planSearch(source string, flags *capacityFlags, settings capacity.Settings) (plan *searchPlan, err error) {
	plan = &searchPlan{console: c, source: source, options: flags.profile.options, verb: "simulate"}
	plan.options.Secrets = c.secrets
	if !flags.simulate {
		plan.verb, plan.accessArgs = "run", accessArgs(*flags.access, flags.command.Flags().Changed("stack"))
	}
	plan.variants, err = capacity.Variants(flags.vary)
	if err != nil {
		return nil, err
	}
	plan.text, err = readIfFile(source)
	if err != nil {
		return nil, err
	}
	var seed *uint64
	if flags.command.Flags().Changed("seed") {
		seed = &flags.profile.seed
	}
	for variant, set := range plan.variants {
		p, err := plan.load(variant, settings.Start, seed)
		if err == nil {
			err = checkSearchable(p, flags)
		}
		if err == nil {
			if _, err = plan.load(variant, settings.Max, seed); err != nil {
				err = errors.Join(fmt.Errorf("the profile cannot run at --max %v; lower that", settings.Max), err)
			}
		}
		switch {
		case err != nil && len(set) > 0:
			return nil, fmt.Errorf("with --vary %s: %w", strings.Join(set, " "), err)
		case err != nil:
			return nil, err
		}
		plan.name, plan.seeds = p.Name, append(plan.seeds, p.Seed)
	}
	return plan, nil
}

func checkSearchable(p *profile.Profile, flags *capacityFlags) error {
	switch err := capacity.Check(p); {
	case err != nil:
		return err
	case flags.simulate:
		return connect.Simulable(p)
	case p.Shop == nil && flags.command.Flags().Changed("stack"):
		return errStackWithTarget
	}
	return flags.access.Permissions.Check(p)
}

func readIfFile(source string) ([]byte, error) {
	if info, err := os.Stat(source); err != nil || info.IsDir() {
		return nil, nil // a built-in, or an error that loading puts better
	}
	text, _, err := inputfile.Profile.Read(source)
	return text, err
}

func (s *searchPlan) load(variant int, scale float64, seed *uint64) (*profile.Profile, error) {
	options := s.options
	options.Set, options.Scale, options.Seed = slices.Concat(options.Set, s.variants[variant]), scale, seed
	if s.text == nil {
		return profile.Load(s.source, options)
	}
	return profile.Parse(s.source, s.text, options)
}

// trial returns a step's profile, with a seed that far past the variant's own, and the command that runs it alone.
func (s *searchPlan) trial(step capacity.Step, seedsUsed int) (p *profile.Profile, command []string, err error) {
	seed := s.seeds[step.Variant] + uint64(seedsUsed)
	p, err = s.load(step.Variant, step.Scale, &seed)
	if err != nil {
		return nil, nil, err
	}
	command = []string{"cachedrill", s.verb, s.source, "--scale", strconv.FormatFloat(step.Scale, 'f', -1, 64), "--seed", strconv.FormatUint(seed, 10)}
	if s.options.Naive {
		command = append(command, "--naive")
	}
	for _, setting := range slices.Concat(s.options.Set, s.variants[step.Variant]) {
		command = append(command, "--set", setting)
	}
	return p, s.console.redactAll(append(command, s.accessArgs...)), nil
}

func accessArgs(access connect.Access, withStack bool) (args []string) {
	for _, host := range access.Permissions.Hosts {
		args = append(args, "--allow", host)
	}
	if access.Permissions.Exec {
		args = append(args, "--allow-exec")
	}
	if withStack {
		args = append(args, "--stack", string(access.Stack))
	}
	return args
}
