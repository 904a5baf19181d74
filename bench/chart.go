package bench

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
)

// The plot's edges in the report's SVG, whose box is 520 by 320.
const plotLeft, plotRight, plotTop, plotBottom = 52, 500, 16, 274

// A chart is drawn by report.html. Its coordinates are pixels.
type chart struct {
	Title, Caption string
	XName, YName   string
	XTicks, YTicks []tick
	Curves         []curve
	Marks          []mark
	Limit          *tick // a vertical line
}

type tick struct {
	At    float64
	Label string
}

type curve struct {
	Name, Points string
	Dots         []mark
}

type mark struct {
	X, Y, From, To float64 // From and To bound X
	Label          string
	LabelY         float64
	Chosen, Left   bool
}

// An axis maps values to pixels.
type axis struct{ low, high, from, to float64 }

func (a axis) at(v float64) float64 {
	return math.Round(10*(a.from+(a.to-a.from)*(min(max(v, a.low), a.high)-a.low)/(a.high-a.low))) / 10
}

// roundAxis widens a range to round steps.
func roundAxis(low, high, from, to float64, label func(float64) string) (a axis, ticks []tick) {
	span := max(high-low, 1e-6)
	step := math.Pow(10, math.Floor(math.Log10(span/5)))
	for _, factor := range []float64{2, 2.5, 2} {
		if span/step > 6 {
			step *= factor
		}
	}
	first := math.Floor(low / step)
	last := max(math.Ceil(high/step-1e-9), first+1)
	a = axis{first * step, last * step, from, to}
	for i := first; i <= last; i++ {
		ticks = append(ticks, tick{a.at(i * step), label(i * step)})
	}
	return a, ticks
}

func roundText(v float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 6, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func percentTick(share float64) string { return roundText(100*share) + "%" }

// addCurves draws each series of a sweep through the points that place gives.
func (c *chart) addCurves(sweep []Figures, series []string, place func(Figures) (mark, bool)) {
	for _, name := range series {
		line := curve{Name: name}
		for _, f := range sweep {
			if m, shown := place(f); shown && f.Series == name {
				line.Dots, line.Points = append(line.Dots, m), line.Points+fmt.Sprint(m.X, ",", m.Y, " ")
			}
		}
		if line.Dots != nil {
			c.Curves = append(c.Curves, line)
		}
	}
}

func (r *Report) hitChart() *chart {
	own := r.Runs[0]
	c := &chart{Title: "Hit rate against wrong share", XName: "wrong share of semantic hits", YName: "hit rate",
		Caption: "Each dot is a setting of the dial. The bar is the 95% interval."}
	marked, top, right := []Figures{own}, own.HitRate.Value, 0.02
	if t := r.Tuning; t != nil {
		chosen := t.Chosen
		chosen.Name, own.Name = "chosen", "held back"
		marked, right = []Figures{own, chosen}, 4*t.Limits.MaxWrong
		c.Caption = "Each dot is a setting, on the choosing part. Bars are 95% intervals."
	}
	if marked = slices.DeleteFunc(marked, func(f Figures) bool { return f.WrongShare == nil }); len(marked) == 0 && r.Tuning == nil {
		return nil
	}
	for _, f := range marked {
		right = max(right, 1.2*f.WrongShare.High)
	}
	for _, f := range slices.Concat(r.Sweep, marked) {
		if f.WrongShare != nil && (f.WrongShare.Value <= right || r.Tuning == nil) {
			top, right = max(top, f.HitRate.Value), max(right, f.WrongShare.Value)
		}
	}
	var x, y axis
	x, c.XTicks = roundAxis(0, min(right, 1), plotLeft, plotRight, percentTick)
	y, c.YTicks = roundAxis(0, max(top, 0.01), plotBottom, plotTop, percentTick)
	place := func(f Figures) (mark, bool) {
		w := f.WrongShare
		if w == nil || w.Value > x.high {
			return mark{}, false
		}
		return mark{X: x.at(w.Value), Y: y.at(f.HitRate.Value), From: x.at(w.Low), To: x.at(w.High),
			Label: fmt.Sprintf("%s: %s hits, %s wrong", f.Name, percent(f.HitRate.Value), percent(w.Value))}, true
	}
	c.addCurves(r.Sweep, []string{fittedVerifier, shippedVerifier, rawThreshold}, place)
	for i, f := range marked {
		m, _ := place(f)
		m.Label, m.Chosen = f.Name, i == len(marked)-1
		c.addMark(m)
	}
	if r.Tuning != nil {
		c.Limit = &tick{x.at(r.Tuning.Limits.MaxWrong), "limit"}
	}
	return c.placeLabels()
}

// addMark has marks at one spot share a label.
func (c *chart) addMark(m mark) {
	for i, other := range c.Marks {
		if math.Abs(other.X-m.X) < 5 && math.Abs(other.Y-m.Y) < 5 {
			c.Marks[i].Label, c.Marks[i].Chosen = other.Label+", "+m.Label, other.Chosen || m.Chosen
			return
		}
	}
	c.Marks = append(c.Marks, m)
}

// placeLabels puts each label on the side with room, and below any that it would cover.
func (c *chart) placeLabels() *chart {
	for i := range c.Marks {
		m := &c.Marks[i]
		m.Left, m.LabelY = m.X > (plotLeft+plotRight)/2, m.Y-10
		for slices.ContainsFunc(c.Marks[:i], m.covers) {
			m.LabelY = max(m.LabelY+13, m.Y+19)
		}
	}
	return c
}

func (m *mark) covers(other mark) bool {
	const letter = 7.5
	extent := func(m mark) (from, to float64) {
		width := letter * float64(len(m.Label))
		from = m.X - width*oneIf(m.Left)
		return from, from + width
	}
	from, to := extent(*m)
	otherFrom, otherTo := extent(other)
	return from < otherTo && otherFrom < to && math.Abs(m.LabelY-other.LabelY) < 12
}

func (r *Report) costChart() *chart {
	known := func(f Figures) bool { return f.Quality != nil && !f.Cost.Unknown && f.Requests > 0 }
	perThousand := func(f Figures) float64 { return 1000 * f.Cost.USD / float64(f.Requests) }
	series := []string{fittedClassifier, shippedClassifier}
	low, high, dearest := 0.98, 1.0, 0.0
	for _, f := range slices.Concat(r.Runs, r.Sweep) {
		if known(f) && (f.Series == "" || slices.Contains(series, f.Series)) {
			low, high, dearest = min(low, f.Quality.Value), max(high, f.Quality.Value), max(dearest, perThousand(f))
		}
	}
	if dearest == 0 {
		return nil
	}
	c := &chart{Title: "Cost against quality", XName: "cost of 1,000 requests", YName: "quality", Caption: "Up and to the left is better."}
	var x, y axis
	x, c.XTicks = roundAxis(0, dearest, plotLeft, plotRight, func(v float64) string { return "$" + roundText(v) })
	y, c.YTicks = roundAxis(low, high, plotBottom, plotTop+14, percentTick)
	place := func(f Figures) (mark, bool) {
		if !known(f) {
			return mark{}, false
		}
		at := x.at(perThousand(f))
		return mark{X: at, Y: y.at(f.Quality.Value), From: at, To: at, Label: f.Name}, true
	}
	if c.addCurves(r.Sweep, series, place); c.Curves != nil {
		c.Caption += " Lines are of the choosing part."
	}
	for i, f := range r.Runs {
		if m, shown := place(f); shown {
			m.Chosen = i == 0
			c.addMark(m)
		}
	}
	return c.placeLabels()
}

func (r *Report) latencyChart(title string, of func(Figures) Percentiles) *chart {
	c := &chart{Title: title, XName: "time, on a log scale", YName: "requests done by then", Caption: "Hits are the rise on the left, and calls to a provider the one on the right."}
	power := func(d time.Duration) float64 { return math.Log10(float64(max(d, 10*time.Microsecond))) }
	x := axis{math.Inf(1), 0, plotLeft, plotRight}
	for _, f := range r.Runs {
		x.low, x.high = min(x.low, math.Floor(power(of(f).all[1]))), max(x.high, math.Floor(power(of(f).all[99]))+1)
	}
	for p := x.low; p <= x.high; p++ {
		c.XTicks = append(c.XTicks, tick{x.at(p), time.Duration(math.Round(math.Pow(10, p))).String()})
	}
	var y axis
	y, c.YTicks = roundAxis(0, 1, plotBottom, plotTop, percentTick)
	for _, f := range r.Runs {
		line, times := curve{Name: f.Name}, of(f).all
		for i := 1; i < 100; i++ {
			at := x.at(power(times[i]))
			line.Points += fmt.Sprint(at, ",", y.at(float64(i-1)/100), " ", at, ",", y.at(float64(i)/100), " ")
		}
		c.Curves = append(c.Curves, line)
	}
	return c
}
