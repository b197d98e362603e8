package report

import (
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	junitTotals
	Suite junitSuite `xml:"testsuite"`
}

type junitTotals struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Time     string `xml:"time,attr"`
}

type junitSuite struct {
	junitTotals
	Timestamp string           `xml:"timestamp,attr,omitempty"`
	Labels    *junitProperties `xml:"properties"`
	Cases     []junitCase      `xml:"testcase"`
	Output    string           `xml:"system-out,omitempty"`
}

type junitProperties struct {
	Property []junitProperty `xml:"property"`
}

type junitProperty struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr"`
	Text    string `xml:",chardata"`
}

// JUnit writes junit.xml: a test case for each bound, one for the evidence as a whole and
// one for putting the target back. An inconclusive case is written as an error, not as skipped,
// because CI servers show a run with skipped cases as green.
func (v *View) JUnit(w io.Writer) error {
	plan := v.Recording.Plan
	suite := junitSuite{Output: sanitizeLines(v.Judgement.Notes)}
	suite.Name, suite.Time = Sanitize(plan.Profile), fmt.Sprintf("%.3f", v.End.At.Seconds())
	if plan.Simulated {
		suite.Name += " (simulated)"
	}
	if !plan.Started.IsZero() {
		suite.Timestamp = plan.Started.UTC().Format("2006-01-02T15:04:05")
	}
	if len(plan.Labels) > 0 {
		suite.Labels = &junitProperties{each(slices.Sorted(maps.Keys(plan.Labels)), func(key string) junitProperty {
			return junitProperty{"label." + Sanitize(key), Sanitize(plan.Labels[key])}
		})}
	}
	seen := map[string]int{}
	cases := each(v.Bounds, boundCase)
	if v.Judgement.Aborted != "" {
		reason := Sanitize(v.Judgement.Aborted)
		cases = append(cases, junitCase{Name: "no abort rule was broken", Failure: &junitProblem{reason, "fail", reason}})
	}
	for _, c := range append(cases, evidenceCase(v), undoCase(v)) {
		// GitLab keeps only one of the cases that share a name.
		seen[c.Name]++
		if seen[c.Name] > 1 {
			c.Name += fmt.Sprintf(" #%d", seen[c.Name])
		}
		// Jenkins takes what follows the last dot for the class.
		c.Class, c.Time = "cachedrill."+strings.ReplaceAll(suite.Name, ".", "_"), "0"
		suite.add(c)
	}
	text, err := xml.MarshalIndent(junitSuites{junitTotals: suite.junitTotals, Suite: suite}, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	return err
}

func (s *junitSuite) add(c junitCase) {
	s.Cases = append(s.Cases, c)
	s.Tests++
	if c.Failure != nil {
		s.Failures++
	}
	if c.Error != nil {
		s.Errors++
	}
}

func boundCase(b Bound) junitCase {
	c := junitCase{Name: Sanitize(b.Name)}
	// GitLab shows only the text, so it repeats the message.
	figure := join(" ", "worst: "+b.Worst, prefixed("at ", b.Time))
	text := sanitizeLines(slices.Concat([]string{b.Reason, figure}, b.Details, b.Cause.lines(), b.Unexplained.Lines()))
	switch b.Verdict {
	case assertions.Pass:
		c.Output = text
	case assertions.Fail:
		c.Failure = &junitProblem{Sanitize(b.Reason), "fail", text}
	default:
		c.Error = &junitProblem{Sanitize(b.Reason), "inconclusive", text}
	}
	return c
}

func evidenceCase(v *View) junitCase {
	l := v.load
	c := junitCase{Name: "the run gave complete evidence"}
	c.Output = fmt.Sprintf("%s planned, %s sent, %s dropped, %s",
		units.Count(l.Due), units.Count(l.Sent), units.Count(l.Dropped+l.Lost), units.Counted(l.Errors(), "error"))
	doubts := v.Judgement.Doubts
	// Whatever the reason, a run that did not pass has a case that is not green.
	if len(doubts) == 0 && v.Judgement.Verdict != assertions.Pass && v.count(assertions.Pass) == len(v.Judgement.Results) {
		doubts = []string{"the run did not pass"}
	}
	if len(doubts) > 0 {
		c.Error = &junitProblem{Sanitize(doubts[0]), "inconclusive", sanitizeLines(doubts)}
	}
	return c
}

func undoCase(v *View) junitCase {
	const maxKeys = 100
	c := junitCase{Name: "every fault and write was undone"}
	var lines []string
	for _, left := range v.Leftovers(maxKeys) {
		lines = append(append(lines, left.What), strings.Split("by hand: "+left.ByHand, "\n")...)
	}
	if len(lines) > 0 {
		c.Failure = &junitProblem{Sanitize(lines[0]), "not undone", sanitizeLines(lines)}
	}
	return c
}

func sanitizeLines(lines []string) string { return join("\n", each(lines, Sanitize)...) }
