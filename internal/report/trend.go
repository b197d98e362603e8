package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report/drift"
	"github.com/cachedrill/cachedrill/results"
)

// Trend is each figure of one profile over many runs. Pipelines read its fields, so one may be added but never renamed.
type Trend struct {
	Profile   string `json:"profile"`
	Simulated bool   `json:"simulated"`
	// Margin is by how much a figure may drift, as a share of its early level. It is nil if none was stated.
	Margin *float64 `json:"margin"`
	// Runs are oldest first, by what Order says.
	Order   RunOrder      `json:"order"`
	Runs    []TrendRun    `json:"runs"`
	Figures []TrendFigure `json:"figures"`
	Skipped []SkippedRun  `json:"skipped"`
	// SkippedSince counts the skipped runs that are later than all of Runs.
	SkippedSince int `json:"skipped_since"`
}

// RunOrder is what says which of two runs is the later.
type RunOrder string

// The orders. A simulated run has no time of its own.
const (
	ByStart    RunOrder = "started"
	ByName     RunOrder = "name"
	ByFileTime RunOrder = "file_time"
)

// TrendRun is one run of a trend.
type TrendRun struct {
	Dir string `json:"dir"`
	// Name is the part of Dir that tells it from the others.
	Name    string             `json:"name"`
	Started time.Time          `json:"started,omitzero"`
	Labels  results.Labels     `json:"labels,omitempty"`
	Verdict assertions.Verdict `json:"verdict"`
}

// SkippedRun is a folder that a trend leaves out.
type SkippedRun struct {
	Dir    string   `json:"dir"`
	Kind   SkipKind `json:"kind"`
	Reason string   `json:"reason"`
}

// SkipKind says why a folder is left out.
type SkipKind string

// The kinds.
const (
	SkipDamaged    SkipKind = "damaged"
	SkipIncomplete SkipKind = "incomplete"
	SkipOther      SkipKind = "another profile"
	SkipCopy       SkipKind = "copy"
	SkipNoRun      SkipKind = "no run"
)

// TrendFigure is one figure over time. Its indexes are into Trend.Runs.
type TrendFigure struct {
	Name     string          `json:"name"`
	Metric   string          `json:"metric"`
	Unit     assertions.Unit `json:"unit"`
	LowIsBad bool            `json:"low_is_bad"`
	Bounded  bool            `json:"bounded"`
	// Values has one for each run, which is nil if the run did not measure it.
	Values []*float64 `json:"values"`
	Early  TrendLevel `json:"early"`
	Recent TrendLevel `json:"recent"`
	// Direction is empty unless the figure shifted, and has not come back.
	Direction Direction    `json:"direction,omitempty"`
	Shifts    []TrendShift `json:"shifts"`
	// Verdict is empty without a margin. Doubt says why it is inconclusive.
	Verdict assertions.Verdict `json:"verdict,omitempty"`
	Doubt   TrendDoubt         `json:"doubt,omitempty"`
	// Visible is the least margin that the noise lets one judge, if the doubt is TooNoisy. It is nil if there is none.
	Visible *float64 `json:"least_margin,omitempty"`
}

// TrendLevel is the median of a figure from run First to run Last, and the standard deviation of a run around it.
type TrendLevel struct {
	First int     `json:"first"`
	Last  int     `json:"last"`
	Value float64 `json:"value"`
	Noise float64 `json:"noise"`
}

// TrendShift is a move between two levels, from run First to run Last. For a step those are the same.
type TrendShift struct {
	First     int       `json:"first"`
	Last      int       `json:"last"`
	From      float64   `json:"from"`
	To        float64   `json:"to"`
	Direction Direction `json:"direction"`
	// Dir and Labels are those of run First.
	Dir    string         `json:"dir"`
	Labels results.Labels `json:"labels,omitempty"`
}

// TrendDoubt says why a figure is not known to be within the margin.
type TrendDoubt string

// The doubts.
const (
	TooFewRuns  TrendDoubt = "too-few-runs"
	NotMeasured TrendDoubt = "no-longer-measured"
	Unconfirmed TrendDoubt = "unconfirmed"
	OnlyAtLeast TrendDoubt = "at-least"
	TooNoisy    TrendDoubt = "too-noisy"
)

// Doubts say why the trend as a whole cannot pass a margin.
func (t Trend) Doubts() (doubts []string) {
	if t.Margin == nil {
		return nil
	}
	if len(t.Runs) < drift.MinValues {
		doubts = append(doubts, fmt.Sprintf("a margin needs at least %d runs; until then, use compare", drift.MinValues))
	} else if len(t.Figures) == 0 {
		doubts = append(doubts, "the runs measured nothing")
	}
	if t.SkippedSince >= drift.MinLevel {
		doubts = append(doubts, fmt.Sprintf("the latest %s runs were skipped; if the profile was changed, name one of them with --like", units.Count(t.SkippedSince)))
	}
	return doubts
}

// excused is true of a figure that is only too noisy, that nobody bounded, and whose metric another figure could judge.
// The 99.9th percentile of a short run would otherwise keep every sound system from passing.
func (t Trend) excused(f TrendFigure) bool {
	return f.Doubt == TooNoisy && !f.Bounded && t.count(func(other TrendFigure) bool { return other.Metric == f.Metric && other.Doubt == "" }) > 0
}

func (t Trend) count(wanted func(TrendFigure) bool) (n int) {
	for _, f := range t.Figures {
		if wanted(f) {
			n++
		}
	}
	return n
}

func (t Trend) failed() int {
	return t.count(func(f TrendFigure) bool { return f.Verdict == assertions.Fail })
}

// Verdict fails if a figure drifted beyond the margin, and is inconclusive if that cannot be ruled out. Without a margin it passes.
func (t Trend) Verdict() assertions.Verdict {
	switch {
	case t.failed() > 0:
		return assertions.Fail
	case len(t.Doubts()) > 0, t.count(func(f TrendFigure) bool { return f.Doubt != "" && !t.excused(f) }) > 0:
		return assertions.Inconclusive
	}
	return assertions.Pass
}

// Title names the profile.
func (t Trend) Title() string { return Title(t.Profile, false, t.Simulated) }

// Worsened counts the figures that are worse than in the early runs.
func (t Trend) Worsened() int {
	return t.count(func(f TrendFigure) bool { return f.Direction == Worse })
}

// Headline sums up the trend in one line.
func (t Trend) Headline() string {
	if t.Margin == nil {
		shifted := t.count(func(f TrendFigure) bool { return len(f.Shifts) > 0 })
		switch {
		case shifted > 0:
			return fmt.Sprintf("%d of %s shifted, %d for the worse", shifted, units.Counted(len(t.Figures), "figure"), t.Worsened())
		case len(t.Runs) < drift.MinValues:
			return fmt.Sprintf("too few runs to tell a shift, which takes %d", drift.MinValues)
		}
		return "no figure shifted"
	}
	beyond := " beyond a margin of " + units.Percent(*t.Margin)
	switch t.Verdict() {
	case assertions.Fail:
		return units.Counted(t.failed(), "figure") + " drifted" + beyond
	case assertions.Inconclusive:
		return "evidence is missing to rule out a drift" + beyond
	}
	return join("; ", "no drift"+beyond, ifAny(t.count(t.excused), "too noisy to tell"))
}

// Setting says which runs were read.
func (t Trend) Setting() string {
	order := map[RunOrder]string{ByStart: "start", ByName: "name", ByFileTime: "their files' times"}[t.Order]
	span := t.Runs[0].Name + " to " + t.Runs[len(t.Runs)-1].Name
	return join(" · ", units.Counted(len(t.Runs), "run")+" in order of "+order, span, ifAny(len(t.Skipped), "skipped"))
}

// Detail is the run's time and labels.
func (r TrendRun) Detail() string {
	if r.Started.IsZero() {
		return r.Labels.String()
	}
	return join(", ", r.Started.UTC().Format("2006-01-02 15:04 UTC"), r.Labels.String())
}

// Change words the step from the early level to the recent one.
func (f TrendFigure) Change() string {
	switch {
	case f.Direction != "":
		return Change(f.Unit, f.Early.Value, f.Recent.Value) + ", " + string(f.Direction)
	case len(f.Shifts) > 0:
		return "came back"
	}
	return "no shift"
}

// Noise words the recent noise: as a share of the level, except for a ratio or a level of 0.
func (f TrendFigure) Noise() string {
	switch level := f.Recent; {
	case level.Noise == 0:
		return "none"
	case f.Unit == assertions.Ratio:
		return "±" + units.Number(100*level.Noise) + " pt"
	case level.Value == 0:
		return "±" + f.Unit.Format(level.Noise)
	default:
		return fmt.Sprintf("±%.1f%%", 100*level.Noise/math.Abs(level.Value))
	}
}

// Story words each of a figure's shifts, and then its doubt.
func (t Trend) Story(f TrendFigure) []string {
	lines := each(f.Shifts, func(s TrendShift) string {
		first := t.Runs[s.First]
		where := first.Name
		if first.Detail() != "" {
			where += " (" + first.Detail() + ")"
		}
		move := f.Unit.Format(s.From) + " → " + f.Unit.Format(s.To)
		if s.First == s.Last {
			return move + " at " + where
		}
		return fmt.Sprintf("%s over %d runs, from about %s", move, s.Last-s.First+1, where)
	})
	switch f.Doubt {
	case TooFewRuns:
		if len(t.Runs) >= drift.MinValues {
			lines = append(lines, fmt.Sprintf("fewer than %d runs measured it", drift.MinValues))
		}
	case NotMeasured:
		lines = append(lines, "the latest runs did not measure it")
	case Unconfirmed:
		lines = append(lines, "the latest runs are beyond the margin, but more are needed to tell that from bad nights")
	case OnlyAtLeast:
		lines = append(lines, "the latest runs give only a least value, so it may be any amount worse")
	case TooNoisy:
		remedy := "add runs"
		if f.Visible != nil {
			remedy += fmt.Sprintf(", or use %.0f%%", math.Ceil(*f.Visible*100))
		}
		lines = append(lines, "too noisy for this margin; "+remedy)
	}
	return lines
}

// JSON writes the trend for programs.
func (t Trend) JSON(w io.Writer) error {
	t.Figures, t.Skipped = neverNull(t.Figures), neverNull(t.Skipped)
	return WriteJSON(w, struct {
		Format   int                 `json:"format"`
		Verdict  *assertions.Verdict `json:"verdict"`
		Headline string              `json:"headline"`
		Doubts   []string            `json:"doubts"`
		Trend
	}{1, orNull(t.Verdict(), t.Margin != nil), t.Headline(), neverNull(t.Doubts()), t})
}

// Terminal writes the trend for a person to read.
func (t Trend) Terminal(w io.Writer, style Style) error {
	p := newPage(style)
	lead := " "
	if t.Margin != nil {
		lead = p.banner(t.Verdict())
	}
	p.paragraph(lead, p.strong, t.Title()+": "+t.Headline())
	p.paragraph(" ", p.faint, t.Setting())
	for _, doubt := range t.Doubts() {
		p.paragraph(" ", p.doubtful, doubt)
	}

	headings := []string{"Over time", "Early", "Recent", "Noise", "Change"}
	rows := each(t.Figures, func(f TrendFigure) row {
		line := row{lead: "   ", subject: f.Name, strong: f.Direction == Worse, details: t.Story(f)}
		line.figures = []string{f.sparkline(), f.Unit.Format(f.Early.Value), f.Unit.Format(f.Recent.Value), f.Noise(), f.Change()}
		if f.Verdict != "" {
			line.lead = p.bullet(f.Verdict)
		}
		return line
	})
	for column, heading := range headings[:len(headings)-1] {
		width := widest(heading, rows, func(r row) string { return r.figures[column] })
		headings[column] = padLeft(heading, width)
		for _, r := range rows {
			r.figures[column] = padLeft(r.figures[column], width)
		}
	}
	p.table(len(" x   "), row{subject: "Figures", figures: headings}, rows)
	if len(t.Skipped) > 0 {
		p.gap()
	}
	p.under("Skipped", each(t.Skipped, SkippedRun.String))
	return p.write(w)
}

// String names the folder, and says why it was left out.
func (s SkippedRun) String() string { return s.Dir + ": " + string(s.Kind) + ": " + s.Reason }

// sparkline draws the median of each few runs. It spans many times the noise, so that a steady figure looks flat.
func (f TrendFigure) sparkline() string {
	const width = 16
	bars := []rune("▁▂▃▄▅▆▇█")
	medians := make([]*float64, min(width, len(f.Values)))
	low, high := min(f.Early.Value, f.Recent.Value), max(f.Early.Value, f.Recent.Value)
	for i := range medians {
		part := slices.Clone(f.Values[i*len(f.Values)/len(medians) : (i+1)*len(f.Values)/len(medians)])
		part = slices.DeleteFunc(part, func(v *float64) bool { return v == nil })
		if len(part) > 0 {
			slices.SortFunc(part, func(a, b *float64) int { return cmp.Compare(*a, *b) })
			medians[i] = part[(len(part)-1)/2]
		}
	}
	for _, s := range f.Shifts {
		low, high = min(low, s.To), max(high, s.To)
	}
	// The scale is that of the levels, so an odd night reaches the top without flattening the rest.
	room := max(2*f.Early.Noise, 0.02*math.Abs(low), math.SmallestNonzeroFloat32)
	low, high = low-room, max(high+room, low+4.5*room)
	var line strings.Builder
	for _, median := range medians {
		if median == nil {
			line.WriteRune(' ')
			continue
		}
		height := (*median - low) / (high - low) * float64(len(bars))
		line.WriteRune(bars[int(max(0, min(height, float64(len(bars)-1))))])
	}
	return line.String()
}
