package tokenizer

import (
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// charMap is SentencePiece's precompiled normaliser, in the main NFKC: a darts-clone double-array
// trie over UTF-8, whose values are offsets of NUL-terminated replacements.
type charMap struct {
	units        []uint32
	replacements string
}

// maxCluster is the size in bytes of the longest grapheme cluster that the reference looks up
// whole. It maps longer ones a character at a time.
const maxCluster = 5

func parseCharMap(data []byte) (charMap, error) {
	if len(data) >= 4 {
		size, rest := uint64(binary.LittleEndian.Uint32(data)), data[4:]
		if 4 <= size && size <= uint64(len(rest)) {
			m := charMap{make([]uint32, size/4), string(rest[size:])}
			_, err := binary.Decode(rest, binary.LittleEndian, m.units)
			return m, err
		}
	}
	return charMap{}, errors.New("precompiled_charsmap is damaged")
}

func (m *charMap) normalize(dst []char, text string, base int) []char {
	for len(text) > 0 {
		cluster := firstCluster(text)
		var replaced bool
		if len(cluster) <= maxCluster {
			dst, replaced = m.appendReplacement(dst, cluster, base)
		}
		for i := 0; !replaced && i < len(cluster); {
			r, n := utf8.DecodeRuneInString(cluster[i:])
			var ok bool
			if n < len(cluster) {
				dst, ok = m.appendReplacement(dst, cluster[i:i+n], base+i)
			}
			if !ok {
				dst = append(dst, char{r, int32(base + i), int32(base + i + n)})
			}
			i += n
		}
		text, base = text[len(cluster):], base+len(cluster)
	}
	return dst
}

// appendReplacement appends what the map has in place of source, if anything.
func (m *charMap) appendReplacement(dst []char, source string, start int) ([]char, bool) {
	end := start + len(source)
	if len(source) == 1 && source[0] >= utf8.RuneSelf {
		source = string(utf8.RuneError)
	}
	replacement, ok := m.lookup(source)
	for _, r := range replacement {
		dst = append(dst, char{r, int32(start), int32(end)})
	}
	return dst, ok
}

// lookup returns the replacement for the shortest prefix of source that has one. The reference
// lets that stand for all of source, and so must we.
func (m *charMap) lookup(source string) (string, bool) {
	const hasLeaf, isLeaf = 1 << 8, 1 << 31
	offset := func(unit uint32) uint32 { return unit >> 10 << (unit & (1 << 9) >> 6) }
	size := uint32(len(m.units))
	at := offset(m.units[0])
	for _, b := range []byte(source) {
		at ^= uint32(b)
		if b == 0 || at >= size || m.units[at]&(isLeaf|0xFF) != uint32(b) {
			break
		}
		unit := m.units[at]
		at ^= offset(unit)
		if unit&hasLeaf != 0 && at < size {
			start := min(int(m.units[at]&^isLeaf), len(m.replacements))
			replacement, _, _ := strings.Cut(m.replacements[start:], "\x00")
			return replacement, true
		}
	}
	return "", false
}

// firstCluster returns the first grapheme cluster of text. The full rules cost more than all the
// rest of tokenizing, so they are skipped between characters that never join.
func firstCluster(text string) string {
	r, n := utf8.DecodeRuneInString(text)
	next, _ := utf8.DecodeRuneInString(text[n:])
	if r == utf8.RuneError && n == 1 || standsAlone(r) && standsAlone(next) {
		return text[:n]
	}
	cluster, _, _, _ := uniseg.FirstGraphemeClusterInString(text, -1)
	return cluster
}

// standsAlone covers Latin, general and CJK punctuation, common ideographs and full-width forms.
func standsAlone(r rune) bool {
	return r < 0x300 && r != '\r' || isCommonHan(r) || 0x2010 <= r && r <= 0x2027 ||
		0x3000 <= r && r <= 0x3029 || 0xFF01 <= r && r <= 0xFF9D || r == utf8.RuneError
}
