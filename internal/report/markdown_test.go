package report

import (
	"html"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	goldmarkhtml "github.com/yuin/goldmark/renderer/html"
	"pgregory.net/rapid"
)

// asHTML renders GitHub's dialect, and lets through any HTML that is in it.
func asHTML(t interface{ Fatal(...any) }, text string) string {
	var out strings.Builder
	renderer := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(goldmarkhtml.WithUnsafe()))
	if err := renderer.Convert([]byte(text), &out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestMarkdownGoldenFiles(t *testing.T) {
	for name, run := range map[string]Run{"failing": failing(), "troubled": troubled(), "simulated": simulatedWithoutBounds(), "killed": killedAtOnce()} {
		wantGolden(t, name+".md", render(t, (*View).Markdown, run))
	}
}

func TestMarkdownShowsOutsideTextAsItIs(t *testing.T) {
	tags := regexp.MustCompile(`<[^>]*>`)
	structure := func(page string) []string {
		return slices.DeleteFunc(tags.FindAllString(page, -1), func(tag string) bool { return tag == "<br>" })
	}
	harmless := structure(asHTML(t, render(t, (*View).Markdown, hostile("x"))))
	pieces := rapid.SampledFrom([]string{
		"|", `\`, "`", "**b**", "_i_", "~~s~~", "<img src=x>", "[a](b)", "![a](b)", "&amp;", "# ", "- ", "---", "1. ", "> ", "\n", "\x1b",
		"https://a.example", "www.a.example", "me@a.example", ":smile:", ":", "$x$", "商品", "    ",
	})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(pieces, 1, 4).Draw(t, "text"), "") + "x"
		page := asHTML(t, render(t, (*View).Markdown, hostile(text)))
		if !slices.Equal(structure(page), harmless) {
			t.Fatalf("the text became markup:\n%s", page)
		}
		if !strings.Contains(html.UnescapeString(tags.ReplaceAllString(page, "")), strings.TrimSpace(Sanitize(text))) {
			t.Fatalf("the text was changed:\n%s", page)
		}
	})
}

func TestMarkdownFitsAStepSummary(t *testing.T) {
	run := failing()
	run.Judgement.Results[0].Evidence = []string{strings.Repeat("|", 5000)}
	run.Judgement.Results = slices.Repeat(run.Judgement.Results[:1], 1000)
	if text := render(t, (*View).Markdown, run); len(text) > 1<<20 || !strings.Contains(text, "The rest is in summary.json") {
		t.Errorf("%d bytes, ending in %q", len(text), text[len(text)-100:])
	}
}
