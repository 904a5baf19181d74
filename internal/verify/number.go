package verify

import (
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// joinNumbers turns each run of numerals, such as "twenty-five", "1.5 million" or 三百二十, into one
// word whose text is its value in digits. Digits alone stay as written: 3.10 is not 3.1.
func joinNumbers(words []word) []word {
	kept := words[:0]
	for i := 0; i < len(words); {
		w, length := words[i], 1
		if w.class == number || w.class == scale {
			var value float64
			w.vague = w.text == "one" || w.text == "一"
			value, length = numeral(words[i:])
			if w.class = number; w.sense != nil || length > 1 {
				w.text, w.end = strconv.FormatFloat(value, 'f', -1, 64), words[i+length-1].end
				w.key, w.vague = xxhash.Sum64String(w.text), w.vague && length == 1
			}
		}
		kept = append(kept, w)
		i += length
	}
	return kept
}

// numeral returns the value of the numeral that words begin with, and its length in words.
func numeral(words []word) (value float64, length int) {
	var total, group, digits, lastScale float64
	pending := false // digits awaits a scale
	for i, w := range words {
		if w.class != number && w.class != scale || i > 0 && w.pause {
			break
		}
		text := w.text
		if w.sense != nil {
			text = w.sense.name
		}
		n, err := strconv.ParseFloat(text, 64)
		han := w.han()
		switch {
		case err != nil:
			return total + group + digits, max(i, 1)
		case w.class == scale:
			if !pending && group == 0 {
				digits = 1
			}
			if n > 1000 || n == 1000 && !han {
				total, group = total+(group+digits)*n, 0
			} else {
				group += digits * n
			}
			digits, pending, lastScale = 0, false, n
		case !pending:
			digits, pending = n, true
			last := i+1 == len(words) || words[i+1].class != scale
			if han && last && lastScale > 10 {
				digits *= lastScale / 10 // 两万五 is 25,000
			}
		case w.sense != nil && han && words[i-1].sense != nil:
			digits = digits*10 + n // 二〇二四, and the 零五 of 一百零五
		case w.sense != nil && digits >= 20 && int(digits)%10 == 0 && n < 10:
			digits += n
		default:
			return total + group + digits, i
		}
		length = i + 1
	}
	return total + group + digits, length
}

// differentNumbers requires the same numbers, in the same order, counting the same units.
func differentNumbers(p *pair) string {
	a, b := p.asked.all(of(number)), p.stored.all(of(number))
	if len(a) != len(b) {
		vague := func(w *word) bool { return w.vague }
		a, b = slices.DeleteFunc(a, vague), slices.DeleteFunc(b, vague)
	}
	for i := range max(len(a), len(b)) {
		x, y := at(a, i), at(b, i)
		if x == nil || y == nil || x.key != y.key {
			if x != nil && y != nil && len(a) == len(b) && p.stored.has(x) && p.asked.has(y) {
				return differ("numbers are in another order", p.asked.show(x), p.stored.show(y))
			}
			return differ("numbers differ", p.asked.show(x), p.stored.show(y))
		}
		if u, v := p.asked.unitOf(x), p.stored.unitOf(y); u != nil && v != nil && u.key != v.key {
			return differ("units differ", p.asked.show(u), p.stored.show(v))
		}
	}
	return ""
}

func at(words []*word, i int) *word {
	if i < len(words) {
		return words[i]
	}
	return nil
}

// unitOf returns the unit that the number n counts, or nil.
func (q *Question) unitOf(n *word) *word {
	i, _ := slices.BinarySearchFunc(q.words, n.start, func(w word, start int) int { return w.start - start })
	if i > 0 && q.words[i-1].class == unit && (q.words[i-1].text == "百分之" || strings.ContainsAny(q.words[i-1].text, "$£€₹")) {
		return &q.words[i-1]
	}
	for i++; i < len(q.words) && !q.words[i].pause; i++ {
		w := &q.words[i]
		if w.class == unit && w.sense.name != "degree" {
			return w
		}
		if w.class != unit && w.text != "个" {
			break
		}
	}
	return nil
}
