package sim

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"strings"
	"unicode"
)

type object = map[string]any

// perMessage is what a message costs in tokens, beside its text.
const perMessage = 4

// textOf returns the text of a message's content, a string or a list of parts.
func textOf(content any) string {
	switch c := content.(type) {
	case string:
		return c
	case map[string]any:
		return textOf(c["text"])
	case []any:
		var texts []string
		for _, part := range c {
			if text := textOf(part); text != "" {
				texts = append(texts, text)
			}
		}
		return strings.Join(texts, "\n")
	}
	return ""
}

// tokens estimates the tokens in so many bytes of text.
func tokens(size int) int { return (size + 3) / 4 }

// words splits text before each space, and after every few CJK characters.
func words(text string) []string {
	const cjkPerWord = 3
	var words []string
	start, cjk := 0, 0
	for i, r := range text {
		if i > start && (r == ' ' || cjk == cjkPerWord) {
			words = append(words, text[start:i])
			start, cjk = i, 0
		}
		if unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul) {
			cjk++
		}
	}
	if start < len(text) {
		words = append(words, text[start:])
	}
	return words
}

// seal returns an opaque text that only the same parts give again. It stands in for a signature.
func seal(parts ...string) string {
	sum := sha256.Sum256(encode(parts))
	return base64.StdEncoding.EncodeToString(sum[:])
}

// orNull returns nil, which encodes as null, for an empty text.
func orNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}

func encode(v any) []byte {
	b, _ := json.Marshal(v) // this package's shapes always encode
	return b
}
