package complexity

import "slices"

const (
	readEnds  = 1 << 10 // bytes read of each end of a question
	longWords = 60      // from here on, a message is taken to hold pasted material
)

// Question is a message, read: the request in it, set apart from the material that comes with it.
type Question struct {
	// Text is the message without wrappers, and without its middle if it is over 16 KB.
	Text string

	bare                       bool // the message holds little but Text
	request, material, options part
}

// part sums up some sentences.
type part struct {
	shape
	sentences []*sentence
	cues      cueSet
}

func (p *part) add(s *sentence) {
	p.shape.add(s.shape)
	p.sentences = append(p.sentences, s)
	p.cues |= s.cues
}

// Read takes time bounded by a constant, however long the message is.
func Read(message string) *Question {
	q := &Question{Text: unwrap(message)}
	q.bare = len(q.Text) >= len(message)*3/4
	all := split(ends(q.Text, readEnds))
	isRequest := requestTest(all)
	for i := range all {
		switch s := &all[i]; {
		case s.option:
			q.options.add(s)
		case isRequest(i):
			q.request.add(s)
		default:
			q.material.add(s)
		}
	}
	return q
}

// requestTest returns a test for the sentences that say what is wanted.
func requestTest(all []sentence) func(i int) bool {
	var words float32
	first, last := -1, -1
	for i, s := range all {
		if s.quoted || s.option {
			continue
		}
		if words += s.words; first < 0 {
			first = i
		}
		last = i
	}
	if first < 0 {
		return func(int) bool { return true }
	}
	// "Translate this: ..." is a chore, however hard the text after it sounds.
	lead := slices.IndexFunc(all[:min(len(all), 3)], func(s sentence) bool { return !s.quoted && s.cues&chore != 0 })
	if lead >= 0 && lead < last && (all[lead].end == ':' || all[lead+1].line > all[lead].line) {
		return func(i int) bool {
			return i <= lead || i == last && all[i].line > all[lead+1].line && all[i].commands()
		}
	}
	if words < longWords {
		return func(i int) bool { return !all[i].quoted }
	}
	if all[last].cues&chore != 0 {
		return func(i int) bool { return i == last }
	}
	// A paragraph in which the writer never speaks up was pasted.
	spoken := make([]bool, all[len(all)-1].line+1)
	for _, s := range all {
		if !s.quoted && (s.end == '?' || s.cues&address != 0) {
			spoken[s.line] = true
		}
	}
	oneParagraph := all[first].line == all[last].line
	isRequest := func(i int) bool {
		s := &all[i]
		switch {
		case s.quoted:
			return false
		case s.end == '?' || s.cues&address != 0:
			return true
		case oneParagraph:
			return s.commands()
		}
		return spoken[s.line] || s.commands() && (s.line == all[first].line || s.line == all[last].line)
	}
	for i := range all {
		if isRequest(i) {
			return isRequest
		}
	}
	return func(i int) bool { return i == first || i == last }
}

// commands reports whether s is a question or opens with a task.
func (s *sentence) commands() bool {
	return s.end == '?' || s.opening&(work|chore|steps|maths|task) != 0
}
