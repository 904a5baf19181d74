package complexity

import (
	"bytes"
	"strings"
	"testing"
)

func TestCueSectionsMatchTheirConstants(t *testing.T) {
	if len(cueNames) != cueKinds {
		t.Fatalf("%d sections for %d kinds", len(cueNames), cueKinds)
	}
	for text, want := range map[string]cueSet{
		"Designing": design, "root cause": debugging, "證明": proof, "TL;DR": summary, "谢谢": greeting,
		"go ahead": assent, "by the way": newTopic, "twice": relations,
	} {
		if got := Read(text).request.cues; got&want == 0 {
			t.Errorf("%q: got %b, want %b", text, got, want)
		}
	}
}

func TestWeightsFile(t *testing.T) {
	if !bytes.Equal(shipped().Bytes(), weightsFile) {
		t.Error("the weights change when read and written")
	}
	for _, data := range [][]byte{nil, []byte("sooner complexity 0\n"), weightsFile[:len(weightsFile)-1]} {
		if _, err := parseModels(data); err == nil {
			t.Errorf("accepted a bad file of %d bytes", len(data))
		}
	}
}

func TestUnwrap(t *testing.T) {
	for text, want := range map[string]string{
		`<document id="1">a</document> b <Context>c</Context>`:        "b",
		"<context>" + strings.Repeat("x", 1<<20) + "</context>\nWhy?": "Why?",
		"is a < b, and what is <div>c</div>?":                         "is a < b, and what is <div>c</div>?",
		"#include <filesystem> fails":                                 "#include <filesystem> fails",
	} {
		if got := unwrap(text); got != want {
			t.Errorf("%.40q: got %.40q, want %q", text, got, want)
		}
	}
}
