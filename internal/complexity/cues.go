package complexity

import (
	_ "embed"
	"strings"
)

// cueSet is a set of kinds of cue, a bit for each section of cues.txt in turn.
type cueSet uint32

const (
	design cueSet = 1 << iota
	debugging
	proof
	analysis
	programming
	steps
	constraints
	maths
	translation
	extraction
	classification
	rewriting
	summary
	fact
	casual
	brevity
	greeting
	address // the writer speaks of themselves or to the model
	assent
	revision
	reference
	newTopic
	asking
	task
	relations // between quantities, as in a word problem
	cueKinds  = iota

	work  = design | debugging | proof | analysis | programming
	chore = translation | extraction | classification | rewriting | summary
)

//go:embed cues.txt
var cueText string

var cueNames, cues = parseCues()

// cueTable is an open-addressed table. Every word takes three look-ups, nearly all misses, and a
// map would double the time to read Chinese.
type cueTable [1 << 13]struct {
	phrase uint32
	kinds  cueSet
}

func (t *cueTable) slot(phrase uint32) int {
	i := int(phrase >> 19)
	for t[i].kinds != 0 && t[i].phrase != phrase {
		i = (i + 1) % len(t)
	}
	return i
}

func (t *cueTable) find(phrase uint32) cueSet { return t[t.slot(phrase)].kinds }

func parseCues() (names []string, table *cueTable) {
	table = new(cueTable)
	for line := range strings.Lines(cueText) {
		switch line[0] {
		case '#':
		case '[':
			names = append(names, strings.Trim(line, "[]\r\n"))
		default:
			for entry := range strings.FieldsSeq(line) {
				var phrase uint32
				for at := 0; at < len(entry); {
					var t token
					if t, at = nextToken(entry, at); t.isWord() {
						phrase = join(phrase, t.hash)
					}
				}
				slot := &table[table.slot(phrase)]
				slot.phrase = phrase
				slot.kinds |= 1 << (len(names) - 1)
			}
		}
	}
	return names, table
}
