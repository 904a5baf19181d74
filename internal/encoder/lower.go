package encoder

import (
	"unicode"
	"unicode/utf8"
)

// lower changes text to lower case a character at a time, as sentence-transformers does for
// do_lower_case. Lengths can change, so origins maps each offset in the result to one in text.
func lower(text string) (lowered string, origins []int32) {
	out := make([]byte, 0, len(text))
	origins = make([]int32, 0, len(text)+1)
	for at, r := range text {
		out = utf8.AppendRune(out, unicode.ToLower(r))
		if r == 'İ' { // the one letter whose lower case is two characters
			out = append(out, "\u0307"...)
		}
		for len(origins) < len(out) {
			origins = append(origins, int32(at))
		}
	}
	return string(out), append(origins, int32(len(text)))
}
