package policy

import (
	"bytes"
	"regexp"
	"strings"
)

// A secret is found by its marker, with a fast byte search, and confirmed by the pattern, which
// starts at the marker. A regular expression alone would take milliseconds on a long prompt.
type secretKind struct {
	marker  []byte
	pattern *regexp.Regexp // its last group, if it has one, is the secret
	traits
}

type traits struct {
	inWord  bool // the marker may follow a letter
	certain bool // a match is a secret even if it reads like words
}

var secretKinds = func() (kinds []secretKind) {
	add := func(t traits, rest string, markers ...string) {
		for _, marker := range markers {
			kinds = append(kinds, secretKind{[]byte(marker), regexp.MustCompile("^" + regexp.QuoteMeta(marker) + rest), t})
		}
	}
	add(traits{}, `[\w-]{20,}`, "sk-", "sk_live_", "sk_test_", "rk_live_", "gsk_", "xai-", "glpat-", "github_pat_", "AIza")
	add(traits{}, `[pousr]_[A-Za-z0-9]{30,}`, "gh")
	add(traits{}, `[A-Za-z0-9]{30,}`, "hf_", "npm_")
	add(traits{}, `[abeprs]-[\w-]{10,}`, "xox")
	add(traits{certain: true}, `[A-Z0-9]{16}\b`, "AKIA", "ASIA")
	add(traits{inWord: true}, `[\w-]{8,}\.[\w-]{8,}`, ".eyJ") // a JWT, from its claims on
	add(traits{}, `([\w.~+/-]{24,}=*)`, "Bearer ")
	add(traits{inWord: true, certain: true}, `[A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?s:.*?-----END[A-Z ]*-----|.*)`, "-----BEGIN ")
	add(traits{inWord: true, certain: true}, `[^\s/:@"]*:([^\s/@"]{4,})@`, "://")
	// Assignments such as password=… and "API_KEY": "…". The first letter is left out of the
	// marker to match either case.
	add(traits{inWord: true}, `[\\"']*\s*[:=]\s*[\\"']*([\w+/!@#$%^&*-]{8,}=*)`, "assword", "ASSWORD", "ecret", "ECRET", "_key", "_KEY", "piKey", "_token", "_TOKEN")
	return kinds
}()

// maxSecret bounds the search after each marker. It holds the largest private keys in use.
const maxSecret = 16 << 10

// HoldsSecret reports whether the text, plain or JSON, has an API key, token, password or private
// key in it.
func HoldsSecret(text []byte) bool {
	found := false
	findSecrets(text, func(_, _ int) bool { found = true; return false })
	return found
}

// findSecrets yields the secrets' spans, kind by kind.
func findSecrets(text []byte, yield func(start, end int) bool) {
	for _, kind := range secretKinds {
		for at := 0; ; {
			i := bytes.Index(text[at:], kind.marker)
			if i < 0 {
				break
			}
			start := at + i
			at = start + len(kind.marker)
			if !kind.inWord && continuesWord(text[:start]) {
				continue
			}
			span := kind.pattern.FindSubmatchIndex(text[start:min(start+maxSecret, len(text))])
			if span == nil {
				continue
			}
			at = start + span[1]
			from, to := start+span[len(span)-2], start+span[len(span)-1]
			if (kind.certain || looksRandom(text[from:to])) && !yield(from, to) {
				return
			}
		}
	}
}

func continuesWord(before []byte) bool {
	n := len(before)
	if n == 0 || n > 1 && before[n-2] == '\\' { // the n of an escaped line break is no letter
		return false
	}
	return 'a' <= before[n-1]|0x20 && before[n-1]|0x20 <= 'z'
}

// looksRandom tells a key from a phrase or an identifier, which breaks into short words.
func looksRandom(text []byte) bool {
	if bytes.ContainsAny(text, "0123456789") {
		return true
	}
	for word := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == '-' || r == '_' }) {
		if len(word) >= 20 {
			return true
		}
	}
	return false
}
