package tokenizer

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/hub/hubtest"
)

var reference = flag.String("reference", "testdata/golden.jsonl", "texts and ids written by testdata/reference.py")

var (
	models = map[string]string{"wordpiece": hub.English, "unigram": hub.Default}
	loaded = map[string]*Tokenizer{}
)

func modelFile(tb testing.TB, kind string) string {
	return filepath.Join(hubtest.Model(tb, models[kind]), "tokenizer.json")
}

func load(tb testing.TB, kind string) *Tokenizer {
	tb.Helper()
	if loaded[kind] == nil {
		t, err := Load(modelFile(tb, kind))
		if err != nil {
			tb.Fatal(err)
		}
		loaded[kind] = t
	}
	return loaded[kind]
}

func ids(tokens []Token) (ids []int32) {
	for _, t := range tokens {
		ids = append(ids, t.ID)
	}
	return ids
}

func TestIDsEqualTheReference(t *testing.T) {
	file, err := os.Open(*reference)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	texts, wrong := 0, map[string]int{}
	for dec := json.NewDecoder(file); dec.More(); texts++ {
		var row struct {
			Text               string
			WordPiece, Unigram []int32
		}
		if err := dec.Decode(&row); err != nil {
			t.Fatal(err)
		}
		for kind, want := range map[string][]int32{"wordpiece": row.WordPiece, "unigram": row.Unigram} {
			if got := ids(load(t, kind).Encode(row.Text)); !slices.Equal(got, want) {
				if wrong[kind]++; wrong[kind] <= 20 {
					t.Errorf("%s: %+q\n got %v\nwant %v", kind, row.Text, got, want)
				}
			}
		}
	}
	t.Logf("of %d texts, WordPiece differs on %d and Unigram on %d", texts, wrong["wordpiece"], wrong["unigram"])
	if texts == 0 {
		t.Error("no texts")
	}
}
