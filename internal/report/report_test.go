package report

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"github.com/cachedrill/cachedrill/results"
)

type format func(*View, io.Writer) error

func terminal(style Style) format {
	return func(v *View, w io.Writer) error { return v.Terminal(w, style) }
}

func render(t interface{ Fatal(...any) }, write format, run Run) string {
	var out strings.Builder
	if err := write(NewView(run), &out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestGoldenFiles(t *testing.T) {
	for name, run := range map[string]Run{
		"passing": passing(), "failing": failing(), "troubled": troubled(), "simulated": simulatedWithoutBounds(), "killed": killedAtOnce(),
	} {
		wantGolden(t, name+".txt", render(t, terminal(Style{}), run))
	}
	wantGolden(t, "failing-narrow.txt", render(t, terminal(Style{Width: 60}), failing()))
	for name, run := range map[string]Run{"failing": failing(), "troubled": troubled()} {
		wantGolden(t, name+".json", render(t, (*View).Summary, run))
		wantGolden(t, name+".xml", render(t, (*View).JUnit, run))
	}
}

func TestVerdictFitsTheScreen(t *testing.T) {
	if lines := strings.Count(render(t, terminal(Style{Width: 100}), failing()), "\n"); lines > 36 {
		t.Errorf("a failed flash sale takes %d lines", lines)
	}
	for width := 55; width <= 130; width += 5 {
		for _, run := range []Run{failing(), troubled()} {
			for line := range strings.Lines(render(t, terminal(Style{Width: width}), run)) {
				if ansi.StringWidth(line) > width && !strings.Contains(line, "by hand:") {
					t.Errorf("wider than %d: %s", width, line)
				}
			}
		}
	}
}

func TestColourAddsNoMeaning(t *testing.T) {
	for _, run := range []Run{passing(), failing(), troubled()} {
		coloured, plain := render(t, terminal(Style{Color: true}), run), render(t, terminal(Style{}), run)
		if coloured == plain || ansi.Strip(coloured) != plain {
			t.Errorf("with colour:\n%s\nwithout:\n%s", coloured, plain)
		}
	}
}

func TestOutsideTextStaysText(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"\x1b[2J", "\x1b]0;x\a", "\r", "\n", "\x00", "\u009b", "\u202e", "\xff", "\uffff", "]]>", `<a b="&`, "商品", " ", strings.Repeat("x", 300)})
	rapid.Check(t, func(t *rapid.T) {
		run := hostile(strings.Join(rapid.SliceOfN(pieces, 1, 4).Draw(t, "text"), ""))
		junit := render(t, (*View).JUnit, run)
		for _, text := range []string{render(t, terminal(Style{Width: rapid.IntRange(1, 120).Draw(t, "width")}), run), junit} {
			if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
				t.Fatalf("not plain text: %q", text)
			}
		}
		var parsed junitSuites
		if err := xml.Unmarshal([]byte(junit), &parsed); err != nil || len(parsed.Suite.Cases) != 4 {
			t.Fatalf("%v in %s", err, junit)
		}
		if text := render(t, (*View).Summary, run); !json.Valid([]byte(text)) {
			t.Fatalf("not JSON: %s", text)
		}
	})
}

func TestSummaryKeepsItsPromisedFields(t *testing.T) {
	for _, c := range []struct {
		run        Run
		path, want string
	}{
		{failing(), "[format,profile,verdict]", `[1,"flash-sale","fail"]`},
		{failing(), "load.[planned,sent,dropped,errors]", "[240000,239600,400,3800]"},
		{failing(), "chaos.0.[name,confirmed,undone]", `["lag",true,true]`},
		{failing(), "assertions.0.[metric,verdict,observed,at_least]", `["stale_window","fail",7.99,true]`},
		// 4,000 of 240,000 requests got no reply, so p99 falls among them.
		{failing(), "latency.[p99,max]", "[null,null]"},
		{troubled(), "load.[planned,sent,dropped,lost,rate]", "[120300,120000,300,300,6000]"},
		{troubled(), "[left_behind,chaos.#.undone|@ugly,assertions.1.observed]", "[true,[true,false,true],null]"},
		{simulatedWithoutBounds(), "[chaos,assertions,doubts,generator.cpu_cores]", "[[],[],[],null]"},
		{killedAtOnce(), "[stopped,load.rate,latency.p50]", `["killed",0,null]`},
	} {
		if got := gjson.Get(render(t, (*View).Summary, c.run), c.path).Raw; got != c.want {
			t.Errorf("%s is %s, want %s", c.path, got, c.want)
		}
	}
}

func TestJUnitIsGreenOnlyForACleanPass(t *testing.T) {
	notUndone, killedAfterWriting, twins := passing(), passing(), passing()
	notUndone.Recording.Steps[0].Undone = false
	killedAfterWriting.Recording.End = nil
	twins.Judgement.Results[1] = twins.Judgement.Results[0]
	for name, c := range map[string]struct {
		run              Run
		failures, errors int
	}{
		"pass": {passing(), 0, 0}, "no bounds": {simulatedWithoutBounds(), 0, 0}, "equal bounds": {twins, 0, 0},
		"fail": {failing(), 2, 0}, "troubled": {troubled(), 1, 3}, "killed": {killedAtOnce(), 0, 1},
		"not undone": {notUndone, 1, 0}, "killed after writing": {killedAfterWriting, 1, 0},
	} {
		text := render(t, (*View).JUnit, c.run)
		var parsed junitSuites
		if err := xml.Unmarshal([]byte(text), &parsed); err != nil {
			t.Fatal(err)
		}
		names := map[string]bool{}
		for _, testCase := range parsed.Suite.Cases {
			names[testCase.Name] = true
		}
		if strings.Count(text, "<failure ") != c.failures || parsed.Failures != c.failures ||
			strings.Count(text, "<error ") != c.errors || parsed.Errors != c.errors || parsed.Tests != len(names) {
			t.Errorf("%s: want %d failures, %d errors and distinct names in\n%s", name, c.failures, c.errors, text)
		}
	}
}

func TestLongListsAreCutButSavedWhole(t *testing.T) {
	run := passing()
	run.Recording.Cells[0].Causes = map[string]int64{}
	for i := range 1000 {
		run.Judgement.Notes = append(run.Judgement.Notes, fmt.Sprint("note ", i))
		run.Recording.Cells[0].Causes[fmt.Sprint("status ", i)] = 2
		run.Recording.End.Unrestored = append(run.Recording.End.Unrestored, results.Unrestored{Key: fmt.Sprint("k", i)})
	}
	text := render(t, terminal(Style{Details: true}), run)
	for _, want := range []string{"and 995 more", "1,990 ×", "995 more keys not restored"} {
		if !strings.Contains(text, want) || strings.Count(text, "\n") > 60 {
			t.Errorf("want a short report with %q, got\n%s", want, text)
		}
	}
	if got := gjson.Get(render(t, (*View).Summary, run), "[warnings.#,writes.unrestored.#]").Raw; got != "[1000,1000]" {
		t.Errorf("saved %s", got)
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, io.ErrShortWrite }

func TestWriteErrorsAreReturned(t *testing.T) {
	for _, write := range []format{terminal(Style{}), (*View).Summary, (*View).JUnit} {
		if err := write(NewView(passing()), fullDisk{}); !errors.Is(err, io.ErrShortWrite) {
			t.Errorf("got %v", err)
		}
	}
}
