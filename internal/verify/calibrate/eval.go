package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/sooner-llm/sooner/internal/encoder"
	"github.com/sooner-llm/sooner/internal/verify"
	"github.com/sooner-llm/sooner/internal/verify/scorer"
)

type evalCommand struct {
	Files   []string `arg:"" type:"existingfile" help:"Labelled pairs or streams, in JSON Lines."`
	Weights []byte   `type:"filecontent" help:"Weights to measure in place of the shipped ones."`
}

func (cmd *evalCommand) Run(c *corpus) error {
	v := verify.For(c.encoder.ID())
	if cmd.Weights != nil {
		model, err := scorer.Load(cmd.Weights)
		if err != nil {
			return err
		}
		v = v.With(model)
	}
	if !v.Calibrated() {
		fmt.Printf("Encoder %s has no calibration: these are the cautious settings.\n", c.encoder.ID())
	}
	for _, path := range cmd.Files {
		rows, err := readRows(path)
		if err != nil {
			return err
		}
		report(os.Stdout, c.load(strings.TrimSuffix(filepath.Base(path), ".jsonl"), rows), v)
	}
	return nil
}

// A method is a way to decide on hits.
type method struct {
	name       string
	floor      float32
	candidates int
	accepts    func(stored, asked *text) bool
}

func judge(v *verify.Verifier, level verify.Level, stored, asked *text) verify.Verdict {
	return v.Judge(asked.question, stored.question, verify.Comparison{
		Similarity: cosine(stored, asked),
		Level:      level,
		Encodings:  func() (_, _ *encoder.Encoding) { return &asked.encoding, &stored.encoding },
	})
}

func verified(name string, v *verify.Verifier, level verify.Level) method {
	return method{name, v.Floor(level), verify.Candidates, func(stored, asked *text) bool {
		return judge(v, level, stored, asked).Same
	}}
}

func threshold(least float32, note string) method {
	return method{fmt.Sprintf("cosine %.3f%s", least, note), least, 1, func(_, _ *text) bool { return true }}
}

// A tally counts the hits that a method served.
type tally struct{ right, wrong int }

func (t *tally) add(right bool) {
	if right {
		t.right++
	} else {
		t.wrong++
	}
}

// run asks each pair, or replays a stream as a cache would: only misses are stored.
func (m method) run(s set) (t tally) {
	for _, p := range s.pairs {
		if cosine(p.stored, p.asked) >= m.floor && m.accepts(p.stored, p.asked) {
			t.add(p.same)
		}
	}
	var stored []request
	known := map[string]bool{}
	for _, r := range s.stream {
		if known[r.raw] {
			continue // an exact hit
		}
		near := nearest(stored, r.text, m.candidates, m.floor)
		if i := slices.IndexFunc(near, func(n request) bool { return m.accepts(n.text, r.text) }); i >= 0 {
			t.add(near[i].class == r.class)
		} else {
			stored, known[r.raw] = append(stored, r), true
		}
	}
	return t
}

// report prints the three levels beside plain thresholds: a usual one, and one fitted to the set.
func report(w io.Writer, s set, v *verify.Verifier) {
	methods := []method{
		verified("strict", v, verify.Strict), verified("balanced", v, verify.Balanced), verified("loose", v, verify.Loose),
		threshold(0.9, ""),
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintf(table, "\n%s: %d rows, and %d skipped for length\n", s.name, len(s.pairs)+len(s.stream), s.skipped)
	if s.stream != nil {
		fmt.Fprintln(table, "\thit rate\twrong share")
		for _, m := range append(methods, tuned(s)...) {
			t := m.run(s)
			fmt.Fprintf(table, "%s\t%s\t%s\n", m.name, rate(t.right+t.wrong, len(s.stream)), rate(t.wrong, t.right+t.wrong))
		}
		return
	}
	var same []float32
	for _, p := range s.pairs {
		if p.same {
			same = append(same, cosine(p.stored, p.asked))
		}
	}
	slices.Sort(same)
	if recalled := methods[1].run(s).right; recalled > 0 {
		methods = append(methods, threshold(same[len(same)-recalled], ", balanced's recall"))
	}
	fmt.Fprintln(table, "\tsame, served (recall)\tdifferent, served")
	for _, m := range methods {
		t := m.run(s)
		fmt.Fprintf(table, "%s\t%s\t%s\n", m.name, rate(t.right, len(same)), rate(t.wrong, len(s.pairs)-len(same)))
	}
}

// tuned returns the lowest threshold with a wrong share of at most 2% on this very stream, if any.
func tuned(s set) []method {
	for percent := 70; percent < 100; percent++ {
		m := threshold(float32(percent)/100, ", tuned here to 2%")
		if t := m.run(s); t.right > 0 && t.wrong*50 <= t.right+t.wrong {
			return []method{m}
		}
	}
	return nil
}

// rate formats k of n with its 95% Wilson interval.
func rate(k, n int) string {
	if n == 0 {
		return "-"
	}
	const z = 1.96
	hits, total := float64(k), float64(n)
	middle := (hits + z*z/2) / (total + z*z)
	margin := z * math.Sqrt(hits*(total-hits)/total+z*z/4) / (total + z*z)
	return fmt.Sprintf("%.1f%% (%.1f-%.1f) %d/%d", 100*hits/total, 100*max(0, middle-margin), 100*(middle+margin), k, n)
}
