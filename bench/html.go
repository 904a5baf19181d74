package bench

import (
	"bytes"
	_ "embed"
	"html/template"
	"slices"
	"strings"
	"sync"

	"github.com/sooner-llm/sooner/internal/report"
)

//go:embed report.html
var pageSource string

var page = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{"indented": func(name string) bool { return strings.HasPrefix(name, " ") }}).Parse(pageSource))
})

type card struct{ Name, Value, Detail string }

type caseList struct {
	Title, Caption, Verb string
	Cases                []Case
}

// HTML returns the report as one page, with no script and nothing to fetch.
func (r *Report) HTML() []byte {
	own, plain := r.Runs[0], r.Runs[len(r.Runs)-1]
	if i := slices.IndexFunc(r.Runs, func(f Figures) bool { return f.Name == "no cache" }); i >= 0 {
		plain = r.Runs[i]
	}
	data := struct {
		*Report
		Split  string
		Cards  []card
		Lines  []line
		Sums   []line
		Charts []*chart
		Lists  []caseList
	}{
		Report: r, Lines: lines(r.Runs), Sums: r.summary(),
		Cards: []card{
			{"Hit rate", own.HitRate.text(), own.HitRate.interval()},
			{"Wrong share", own.wrongText(), own.WrongShare.interval()},
			{"Quality", own.Quality.text(), own.Quality.interval()},
			{"Cost", dollars(own.Cost), dollars(plain.Cost) + " with " + plain.Name},
			{"First token, p50", report.Duration(own.FirstToken.P50), report.Duration(plain.FirstToken.P50) + " with " + plain.Name},
		},
		Charts: slices.DeleteFunc([]*chart{
			r.hitChart(), r.costChart(),
			r.latencyChart("Time to first token", func(f Figures) Percentiles { return f.FirstToken }),
			r.latencyChart("Total time", func(f Figures) Percentiles { return f.Total }),
		}, func(c *chart) bool { return c == nil }),
		Lists: []caseList{
			{"Worst wrong hits", "Those served most often come first, and then the least alike.", "Got the answer to", r.WrongHits},
			{"Hits that nobody has judged", "The least alike come first.", "Got the answer to", r.UnjudgedHits},
			{"Nearest misses", "Refused though close. Those that the labels show were rightly refused are left out.", "Nearest stored", r.NearMisses},
		},
	}
	if r.Tuning != nil {
		data.Split = r.Tuning.split()
	}
	var out bytes.Buffer
	if err := page().Execute(&out, data); err != nil {
		panic(err) // the template is part of the build
	}
	return out.Bytes()
}
