package verify

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

var closingQuotes = map[rune]string{
	'"': `"”`, '“': `”"`, '\'': `'’`, '‘': `’'`, '`': "`", '「': "」", '『': "』", '《': "》", '«': "»", '„': "“”",
}

// suppliedText returns the parts of a question that are material, not wording: quotations, code,
// and whatever follows a colon or the first line. A synonym there changes the answer.
func suppliedText(text string) []string {
	text = strings.TrimSpace(text)
	var parts []string
	add := func(part string) {
		if part = squeeze(part); part != "" {
			parts = append(parts, part)
		}
	}
	if code := codeIn(text); code != "" {
		add(code)
	}
	unclosed := map[rune]bool{}
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		before, _ := utf8.DecodeLastRuneInString(text[:i])
		i += size
		after, _ := utf8.DecodeRuneInString(text[i:])
		if r == '\n' || narrow(r) == ':' && after != '/' && (!unicode.IsDigit(before) || !unicode.IsDigit(after)) {
			rest := strings.TrimSpace(text[i:])
			if quoted, end := quotation(rest); end == len(rest) {
				rest = quoted
			}
			add(rest)
			break
		}
		if closingQuotes[r] == "" || isLetter(before) || unicode.IsDigit(before) || unclosed[r] {
			continue
		}
		quoted, end := quotation(text[i-size:])
		if unclosed[r] = end == 0; end > 0 {
			add(quoted)
			i += end - size
		}
	}
	return parts
}

// quotation returns the quotation that text begins with and where it ends, or 0 if there is none.
func quotation(text string) (quoted string, end int) {
	open, start := utf8.DecodeRuneInString(text)
	for i, r := range text[start:] {
		if closingQuotes[open] != "" && strings.ContainsRune(closingQuotes[open], r) {
			end = start + i + utf8.RuneLen(r)
			if after, _ := utf8.DecodeRuneInString(text[end:]); narrow(r) != '\'' || !isLetter(after) {
				return text[start : start+i], end
			}
		}
	}
	return "", 0
}

// codeIn returns the stretch from the first piece of code or algebra in text to the last.
func codeIn(text string) string {
	first, last := -1, -1
	for i := range len(text) {
		call := text[i] == '(' && i > 0 && text[i-1] < utf8.RuneSelf && isLetter(rune(text[i-1]))
		grouped := (text[i] == '(' || text[i] == ')') && strings.ContainsAny(text[max(0, i-2):min(len(text), i+3)], "+*/^×÷")
		if call || grouped || strings.IndexByte("{}[]=<>|\\", text[i]) >= 0 || text[i] == ')' && first >= 0 {
			if last = i; first < 0 {
				first = i
			}
		}
	}
	if first < 0 {
		return ""
	}
	// An operand may stand one space away on either side.
	operand := func(r rune) bool { return r > ' ' && r < utf8.RuneSelf }
	head, tail := text[:first], text[last+1:]
	if strings.IndexByte("=<>|", text[first]) >= 0 {
		head = strings.TrimRight(head, " ")
	}
	if strings.IndexByte("=<>|", text[last]) >= 0 {
		tail = strings.TrimLeft(tail, " ")
	}
	head, tail = strings.TrimRightFunc(head, operand), strings.TrimLeftFunc(tail, operand)
	return strings.TrimRight(text[len(head):len(text)-len(tail)], "?.,:= ")
}

// squeeze drops the spaces that cannot matter: all but indentation and one between two words.
func squeeze(text string) string {
	var b strings.Builder
	var last rune
	gap := false
	alphanumeric := func(r rune) bool { return isLetter(r) || unicode.IsDigit(r) }
	for _, r := range strings.TrimSpace(text) {
		if r == ' ' && last != '\n' && last != ' ' || r == '\r' {
			gap = true
			continue
		}
		if r = narrow(r); gap && alphanumeric(last) && alphanumeric(r) {
			b.WriteByte(' ')
		}
		b.WriteRune(r)
		last, gap = r, false
	}
	return b.String()
}

// differentSupplied requires each question to hold, letter for letter, what the other supplies.
func differentSupplied(p *pair) string {
	a, b := p.asked.suppliedBeyond(p.stored), p.stored.suppliedBeyond(p.asked)
	if a == "" && b == "" {
		return ""
	}
	// Show the place where they part, from the start of its word.
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	for same > 0 && (same == len(a) || same == len(b) || !utf8.RuneStart(a[same]) || a[same-1] < utf8.RuneSelf && a[same-1] > ' ') {
		same--
	}
	return differ("supplied text differs", a[same:], b[same:])
}

// suppliedBeyond returns the first supplied part that other lacks. Where other marks off nothing,
// the part may stand anywhere in it.
func (q *Question) suppliedBeyond(other *Question) string {
	if len(q.supplied) == 0 {
		return ""
	}
	unmarked := ""
	if len(other.supplied) == 0 {
		unmarked = strings.ToLower(squeeze(other.text))
	}
	for _, part := range q.supplied {
		if !slices.Contains(other.supplied, part) && !strings.Contains(unmarked, strings.ToLower(strings.TrimRight(part, ".?!。"))) {
			return part
		}
	}
	return ""
}

// differentMaterial covers supplied text that nothing marks off, as in "translate good night into
// French": beside a task on words, only the frame of the request may change.
func differentMaterial(p *pair) string {
	if len(p.asked.all(of(task))) == 0 && len(p.stored.all(of(task))) == 0 ||
		len(p.asked.supplied) > 0 && len(p.stored.supplied) > 0 {
		return ""
	}
	a, b := p.asked.material(), p.stored.material()
	for i := range max(len(a), len(b)) {
		if x, y := at(a, i), at(b, i); x == nil || y == nil || x.text != y.text {
			return differ("supplied text differs", p.asked.show(x), p.stored.show(y))
		}
	}
	return ""
}

// material returns the words between the frame that opens a request and the one that closes it.
func (q *Question) material() []*word {
	words := q.all(func(*word) bool { return true })
	frame := func(w *word) bool {
		if w.class == courtesy { // "thank you" and "hello" are often the very thing to translate
			return !slices.Contains([]string{"thanks", "thanks in advance", "hi", "quick question"}, w.sense.name)
		}
		return of(task, languageName, manner, particle, link, source, target)(w) || w.text == "word" || w.text == "phrase"
	}
	for len(words) > 0 && frame(words[0]) {
		words = words[1:]
	}
	for len(words) > 0 && frame(words[len(words)-1]) {
		words = words[:len(words)-1]
	}
	return words
}
