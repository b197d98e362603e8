package results

import (
	"strconv"
	"strings"
	"time"
)

// RepetitionName is what a recording calls one repetition of a chaos step, counted from 1: flap#2. No step's own name has a #.
func RepetitionName(step string, number int) string { return step + "#" + strconv.Itoa(number) }

// RepeatedName is the profile's name for a recorded step, which may be a repetition.
func RepeatedName(recorded string) string {
	name, _, _ := strings.Cut(recorded, "#")
	return name
}

// StepsOf returns the planned step of that name, or else its repetitions.
func (p Plan) StepsOf(name string) (steps []PlannedStep) {
	for _, step := range p.Steps {
		if step.Name == name || RepeatedName(step.Name) == name {
			steps = append(steps, step)
		}
	}
	return steps
}

// Spans has the workload's span, or else that of each of its repetitions.
func (w Workload) Spans() []Span {
	if w.Times <= 1 {
		return []Span{w.Span}
	}
	spans := make([]Span, w.Times)
	for i := range spans {
		spans[i] = Span{From: w.Span.From + time.Duration(i)*w.Every, To: w.Span.To - time.Duration(w.Times-1-i)*w.Every}
	}
	return spans
}

// maxRepetitions is the most that a profile may ask of a workload.
const maxRepetitions = 10_000
