package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/sooner-llm/sooner/internal/verify"
	"github.com/sooner-llm/sooner/internal/verify/scorer"
)

type trainCommand struct {
	Data     string `arg:"" type:"existingdir" help:"Folder of the *.train.jsonl files."`
	Examples string `default:"internal/verify/examples/*.txt" help:"Pattern of the example files."`
	English  bool   `help:"Leave out other languages, for a model that reads only English."`
	Out      string `xor:"goal" required:"" help:"File to write the weights to."`
	HoldOut  bool   `xor:"goal" required:"" help:"Write nothing: keep a part of the data out of training, and measure on it."`
}

// sources are the public training files. Weight is how often a file's pairs are drawn in all,
// where the project's own examples have 1.
var sources = []struct {
	name    string
	english bool
	rows    int
	weight  float64
}{
	{"banking77.stream", true, 8000, 0.06},
	{"clinc150.stream", true, 8000, 0.04},
	{"paws_wiki.pairs", true, 2500, 0.04},
	{"pawsx_zh.pairs", false, 2000, 0.03},
}

// parallelWeight favours the near misses that a user would try first, and least forgive.
const parallelWeight = 4

// A trainer gathers examples, and the sets that are held out from them.
type trainer struct {
	*trainCommand
	corpus   *corpus
	floor    float32
	embedded map[*text]*verify.Embedded
	examples []scorer.Example
	held     []set
}

func (cmd *trainCommand) Run(c *corpus) error {
	v := verify.For(c.encoder.ID())
	t := &trainer{trainCommand: cmd, corpus: c, floor: v.Floor(verify.Loose), embedded: map[*text]*verify.Embedded{}}
	if c.encoder.Dim() != scorer.Width {
		return fmt.Errorf("the scorer takes vectors of %d values, and this model's have %d", scorer.Width, c.encoder.Dim())
	}
	if err := t.addFamilies(); err != nil {
		return err
	}
	if err := t.addSources(); err != nil {
		return err
	}
	model := scorer.Train(t.examples)
	if !cmd.HoldOut {
		return os.WriteFile(cmd.Out, model.Bytes(), 0o644)
	}
	for _, s := range t.held {
		report(os.Stdout, s, v.With(model))
	}
	return nil
}

// holdsOut picks a quarter of the names. Whole files and whole classes are held out, so that the
// measurement is on topics that training never saw.
func (t *trainer) holdsOut(name string) bool { return t.HoldOut && xxhash.Sum64String(name)%4 == 0 }

func (t *trainer) addFamilies() error {
	paths, err := filepath.Glob(t.Examples)
	if err != nil {
		return err
	}
	var pairs []pair
	for _, path := range paths {
		name := filepath.Base(path)
		if t.English && !strings.HasPrefix(name, "en-") {
			continue
		}
		families, err := readFamilies(path)
		if err != nil {
			return err
		}
		s := set{name: name}
		for _, f := range families {
			s.pairs = append(s.pairs, t.corpus.pairsIn(f)...)
		}
		if t.holdsOut(name) {
			t.held = append(t.held, s)
		} else {
			pairs = append(pairs, s.pairs...)
		}
	}
	t.add("examples", pairs, 1)
	return nil
}

func (t *trainer) addSources() error {
	for _, source := range sources {
		if t.English && !source.english {
			continue
		}
		rows, err := readRows(filepath.Join(t.Data, source.name+".train.jsonl"))
		if err != nil {
			return err
		}
		var kept, held []row
		for _, r := range rows[:min(source.rows, len(rows))] {
			if t.holdsOut(r.Class + r.A) {
				held = append(held, r)
			} else {
				kept = append(kept, r)
			}
		}
		t.held = append(t.held, t.corpus.load(source.name, held))
		s := t.corpus.load(source.name, kept)
		for i, r := range s.stream {
			for _, near := range nearest(s.stream[:i], r.text, verify.Candidates, t.floor) {
				s.pairs = append(s.pairs, pair{stored: near.text, asked: r.text, same: near.class == r.class})
			}
		}
		t.add(source.name, s.pairs, source.weight)
	}
	return nil
}

// add keeps the pairs that would reach the scorer.
func (t *trainer) add(name string, pairs []pair, weight float64) {
	first, same, total := len(t.examples), 0, 0.0
	for _, p := range pairs {
		if cosine(p.stored, p.asked) < t.floor || verify.Conflict(p.asked.question, p.stored.question) != "" {
			continue
		}
		e := scorer.Example{Differences: verify.Differences(t.embed(p.asked), t.embed(p.stored)), Same: p.same, Weight: 1}
		if p.parallel {
			e.Weight = parallelWeight
		}
		t.examples, total = append(t.examples, e), total+e.Weight
		if p.same {
			same++
		}
	}
	added := t.examples[first:]
	for i := range added {
		added[i].Weight *= weight / total
	}
	fmt.Printf("%s: %d pairs, %d the same\n", name, len(added), same)
}

func (t *trainer) embed(x *text) *verify.Embedded {
	if t.embedded[x] == nil {
		t.embedded[x] = verify.Embed(x.question, &x.encoding)
	}
	return t.embedded[x]
}
