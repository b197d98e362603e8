package report

import (
	"fmt"
	"math"
	"strings"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/report/overlay"
	"github.com/cachedrill/cachedrill/results"
)

// IncidentLine is one of an incident's own figures beside the run's. It has no part in the verdict.
type IncidentLine struct {
	overlay.Line
	// Name is the figure, Grade says how close the run came, and Detail gives the worst of each, or what is missing.
	Name, Grade, Detail string
}

// String is all that is said of the line.
func (l IncidentLine) String() string { return l.Name + ": " + l.Grade + "; " + l.Detail }

// Unit is that of the line's figures.
func (l IncidentLine) Unit() assertions.Unit { return assertions.Unit(l.Metric.Units[0]) }

func incidentLines(rec *results.Recording) []IncidentLine {
	return each(overlay.Compare(rec), func(compared overlay.Line) IncidentLine {
		l := IncidentLine{Line: compared, Name: strings.Replace(compared.Metric.Name, "_ratio", " ratio", 1)}
		if l.Percentile > 0 {
			l.Name += fmt.Sprint(" p", l.Percentile)
		}
		l.Grade, l.Detail = l.grade(), l.detail()
		return l
	})
}

func (l IncidentLine) grade() string {
	switch {
	case l.Closeness == overlay.Unknown:
		return "not compared"
	case l.Closeness == overlay.Steady:
		return "steady in both"
	case math.IsNaN(l.Match):
		return "far from the incident's steady level"
	}
	// Rounding down keeps a figure from looking as if it had earned the next grade.
	return fmt.Sprintf("%s, %.0f%% match", l.Closeness, math.Floor(100*l.Match))
}

func (l IncidentLine) detail() string {
	word, then := "peak ", l.Unit().Format(l.IncidentWorst.Incident)
	if l.Metric.LowIsBad {
		word = "low "
	}
	if l.Scale != 1 {
		then += " (scaled)"
	}
	then += " at " + units.Moment(l.IncidentWorst.At)
	switch {
	case l.Obstacle == overlay.NotMeasured && l.Metric == metric.HitRatio:
		return "no reply said whether it was a hit; give the read route a hit key"
	case l.Obstacle == overlay.NotMeasured && l.Metric.NoSignal != "":
		return "the run did not measure it; " + l.Metric.NoSignal
	case l.Obstacle == overlay.NoReply:
		return word + then + " in the incident, no reply at " + units.Moment(l.RunWorst.At) + " here"
	case l.Obstacle != "":
		return "the run has figures for too little of the incident, which had its " + word + "of " + then
	}
	return word + then + " in the incident, " + l.Unit().Format(l.RunWorst.Run) + " at " + units.Moment(l.RunWorst.At) + " here"
}

// incidentSummary has times in seconds of the run, and null where there is no figure.
type incidentSummary struct {
	Metric        string            `json:"metric"`
	Percentile    float64           `json:"percentile,omitempty"`
	Unit          assertions.Unit   `json:"unit"`
	Closeness     overlay.Closeness `json:"closeness"`
	Obstacle      overlay.Obstacle  `json:"obstacle,omitempty"`
	Match         *float64          `json:"match"`
	MeanGap       *float64          `json:"mean_gap"`
	Scale         float64           `json:"scale"`
	Step          float64           `json:"step"`
	Window        float64           `json:"window"`
	IncidentWorst incidentPoint     `json:"incident_worst"`
	RunWorst      incidentPoint     `json:"run_worst"`
	Points        []incidentPoint   `json:"points"`
}

type incidentPoint struct {
	At       float64  `json:"at"`
	Incident *float64 `json:"incident"`
	Run      *float64 `json:"run"`
}

func (l IncidentLine) summary() incidentSummary {
	orNull := func(n float64) *float64 {
		if math.IsNaN(n) || math.IsInf(n, 0) {
			return nil
		}
		return &n
	}
	point := func(p overlay.Point) incidentPoint {
		return incidentPoint{p.At.Seconds(), orNull(p.Incident), orNull(p.Run)}
	}
	return incidentSummary{
		Metric: l.Metric.Name, Percentile: l.Percentile, Unit: l.Unit(), Closeness: l.Closeness, Obstacle: l.Obstacle,
		Match: orNull(l.Match), MeanGap: orNull(l.Gap), Scale: l.Scale, Step: l.Step.Seconds(), Window: l.Window.Seconds(),
		IncidentWorst: point(l.IncidentWorst), RunWorst: point(l.RunWorst), Points: each(l.Points, point),
	}
}
