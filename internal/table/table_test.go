package table

import (
	"bytes"
	"encoding/csv"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	_ "github.com/sooner-llm/sooner/internal/testenv/seeded"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

var columns = Columns{"question": "prompt 问题", "answer": "答案"}

func read(r io.Reader) (pairs [][2]string, lines []int, err error) {
	err = Read(r, columns, func(row Row) error {
		pairs, lines = append(pairs, [2]string{row.Cells["question"], row.Cells["answer"]}), append(lines, row.Line)
		return nil
	})
	return pairs, lines, err
}

const clean = "question,answer\n\"Hi, you\",5\" wide\n退货,七天\n"

var want = [][2]string{{"Hi, you", `5" wide`}, {"退货", "七天"}}

func TestWaysOfSaving(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, c := range map[string]struct {
		text string
		last int
	}{
		"clean":      {clean, 3},
		"BOM, CRLF":  {"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), 3},
		"CR":         {strings.ReplaceAll(clean, "\n", "\r"), 3},
		"UTF-16":     {utf16, 3},
		"tabs":       {"id\tPrompt\tANSWER\n\tHi, you\t5\" wide\n2\t退货\t七天", 3},
		"sep line":   {"sep=;\n问题;答案\nHi, you;\"5\"\" wide\"\n退货;七天\n", 4},
		"title":      {"Question,,\n,,\n Question , Answer ,\n\"Hi, you\", 5\" wide,\n\n,,\n退货,七天,\n,,\n", 7},
		"joined":     {"question,answer\n\"Hi, you\",5\" wide\n\ufeffquestion,answer\n退货,七天\n", 4},
		"JSON Lines": {`{"Question":"Hi, you","answer":"5\" wide","n":1}` + "\r\n\r\n" + `{"问题":"\u9000货","答案":"七天"}`, 3},
		"JSON array": {"[\n" + `{"question":"Hi, you",` + "\n" + `"answer":"5\" wide"},` + "\n" + `{"question":"退货","answer":"七天"}]`, 4},
	} {
		got, lines, err := read(strings.NewReader(c.text))
		if err != nil || !cmp.Equal(got, want) || lines[1] != c.last {
			t.Errorf("%s: got %q on lines %v, %v", name, got, lines, err)
		}
	}
}

func TestCommasInOneColumnAreText(t *testing.T) {
	got, _, err := read(strings.NewReader("prompt\nHi, you\n\"Yes, you\"\n"))
	if err != nil || !cmp.Equal(got, [][2]string{{"Hi, you"}, {"Yes, you"}}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for text, part := range map[string]string{
		" \n":                                     "empty",
		"question,answer\n,\n":                    "no rows",
		"a,b\n1,2\n":                              "names the columns, from among answer, question",
		"question,prompt\n1,2\n":                  `"question" and "prompt" both name`,
		"question,answer\nHi, you,x\n":            "line 2 has more cells",
		"question,answer\nq,a\n\"Hi,x\nq,a\n":     "line 3: a quote is not closed",
		"question,answer\nq,a\n\xcd\xcb,x\n":      "line 3 is not UTF-8 text",
		"# log\n" + `{"question":"q"}`:            "line 1 is not a whole JSON object",
		"PK\x03\x04":                              "workbook",
		`{"question":"q"}` + "\n" + `{"questio`:   "line 2 is not a whole JSON object",
		`{"question":"q"}` + "\n3":                "line 2 is not a whole JSON object",
		`{"question":"q"}` + "\n" + `{"what":1}`:  "line 2: it has none of the fields",
		`{"question":` + strings.Repeat("[", 1e6): "line 1",
	} {
		if _, _, err := read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("%.40q: got %.200v, want %q", text, err, part)
		}
	}
}

func TestNamedEncoding(t *testing.T) {
	path := filepath.Join(t.TempDir(), "gbk.csv")
	gbk, _ := simplifiedchinese.GBK.NewEncoder().Bytes([]byte(clean))
	if err := os.WriteFile(path, gbk, 0o600); err != nil {
		t.Fatal(err)
	}
	text, err := Open(path, "GBK")
	if err != nil {
		t.Fatal(err)
	}
	if got, _, err := read(text); err != nil || !cmp.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := Open(path, "utf-8"); err == nil || !strings.Contains(err.Error(), "line 3") {
		t.Errorf("the wrong encoding gave %v", err)
	}
}

func TestReadsWhatCSVWrites(t *testing.T) {
	cell := rapid.StringMatching(`x[a,;"|\t\n 问]{0,8}y`)
	rapid.Check(t, func(t *rapid.T) {
		var text bytes.Buffer
		w := csv.NewWriter(&text)
		w.Comma, w.UseCRLF = rapid.SampledFrom([]rune(",;\t|")).Draw(t, "separator"), rapid.Bool().Draw(t, "CRLF")
		records, want := [][]string{{"question", "answer"}}, [][2]string{}
		for range rapid.IntRange(1, 5).Draw(t, "rows") {
			pair := [2]string{cell.Draw(t, "question"), cell.Draw(t, "answer")}
			records, want = append(records, pair[:]), append(want, pair)
		}
		_ = w.WriteAll(records)
		if got, _, err := read(&text); err != nil || !cmp.Equal(got, want) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func FuzzRead(f *testing.F) {
	f.Add(clean)
	f.Add("sep=;\nquestion;answer\n\"a\nb\";c")
	f.Add(`[{"question":"q"},{"answer":[1]}]`)
	f.Fuzz(func(t *testing.T, text string) {
		if got, _, err := read(strings.NewReader(text)); err == nil && len(got) == 0 {
			t.Error("no rows and no error")
		}
	})
}
