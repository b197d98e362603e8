package main

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/results"
)

func parse(text string) (*profile.Profile, error) {
	return profile.Parse("row.yaml", []byte(text), profile.Options{})
}

// recorded is a simulation, as its recording tells it. What it lacks reads as NaN, which is within no tolerance.
type recorded struct {
	*results.Recording
	judgement assertions.Judgement
}

// simulated runs a profile as the simulate command does, and has read take the figures.
func simulated(text string, read func(*sheet, recorded)) func(*sheet) error {
	return func(s *sheet) error {
		p, err := parse(text)
		if err != nil {
			return err
		}
		var file bytes.Buffer
		if err := runner.Simulate(context.Background(), p, &file, runner.Watch{}); err != nil {
			return err
		}
		recording, err := results.Read(&file)
		if err != nil {
			return err
		}
		judgement := assertions.Judge(recording, p.Assertions)
		if len(judgement.Doubts) > 0 {
			return fmt.Errorf("the simulation did not go as planned: %s", judgement.Doubts[0])
		}
		read(s, recorded{recording, judgement})
		return nil
	}
}

// requests sums those that were due from the given time on.
func (r recorded) requests(from time.Duration) (sum results.Counts) {
	for _, cell := range r.Cells {
		if cell.At >= from {
			sum.Add(cell.Counts)
		}
	}
	return sum
}

func (r recorded) hitPercentage(from time.Duration) float64 {
	sum := r.requests(from)
	return percentage(sum.Hits, sum.Due)
}

// increase is how far a counter rose during the run.
func (r recorded) increase(signal string) float64 {
	samples := r.Samples[signal]
	if len(samples) < 2 {
		return math.NaN()
	}
	return samples[len(samples)-1].Value - samples[0].Value
}

func (r recorded) rate(signal string) float64 { return r.increase(signal) / r.Plan.Duration.Seconds() }

// observed is the value that the profile's first assertion saw, unless that is only a lower bound.
func (r recorded) observed() float64 {
	if result := r.judgement.Results[0]; result.Observed != nil && !result.AtLeast && result.Verdict != assertions.Inconclusive {
		return *result.Observed
	}
	return math.NaN()
}

func percentage(part, whole int64) float64 { return 100 * float64(part) / float64(whole) }
