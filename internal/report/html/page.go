// Package html renders runs, comparisons, capacity searches and explorations as pages that need no other file.
package html

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"io"
	"strings"
	"sync"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report"
)

//go:embed assets
var assets embed.FS

// document is what all kinds of page share. Kind names the template, which reads Body.
type document[Body any] struct {
	Kind, Title, Headline, Setting string
	Verdict                        assertions.Verdict
	// Word stands in for the verdict's own word, if it is set.
	Word      string
	Simulated bool
	// Search is the path of the page of the search that a run is a trial of.
	Search string
	Plot   plot
	Body   Body
}

func (d document[Body]) write(w io.Writer) error { return templates().ExecuteTemplate(w, d.Kind, d) }

var templates = sync.OnceValue(func() *template.Template {
	style := asset("uplot/uPlot.min.css", "style/base.css", "style/tables.css", "style/charts.css", "style/run.css")
	script := "/*\n" + asset("uplot/LICENSE") + "*/\n\"use strict\";\n" +
		asset("uplot/uPlot.iife.min.js", "script/plot.js", "script/marks.js", "script/chart.js", "script/controls.js", "script/copy.js")
	// Only these very bytes may run, so even text that slipped past escaping could do nothing.
	policy := "default-src 'none'; base-uri 'none'; form-action 'none'; style-src " + digest(style) + "; script-src " + digest(script)
	return template.Must(template.New("").Funcs(template.FuncMap{
		"policy":          func() string { return policy },
		"style":           func() template.CSS { return template.CSS(style) },
		"script":          func() template.JS { return template.JS(script) },
		"text":            report.Sanitize,
		"shell":           func(words []string) string { return command.Line(words).String() },
		"count":           units.Count[int64],
		"join":            strings.Join,
		"sign":            report.Sign,
		"simulatedNotice": func() string { return report.SimulatedNotice },
	}).ParseFS(assets, "assets/*.tmpl"))
})

// asset joins files, with the line ends that a browser hashes, whatever the checkout's are.
func asset(names ...string) string {
	var all []byte
	for _, name := range names {
		text, _ := assets.ReadFile("assets/" + name) // embedded
		all = append(all, text...)
	}
	return strings.ReplaceAll(string(all), "\r\n", "\n")
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
