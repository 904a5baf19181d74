package tokenizer

import (
	"slices"
	"unicode"
)

// unigram is SentencePiece's pipeline: a character map, words split at white space and marked
// with wordStart, then the likeliest pieces for each word.
type unigram struct {
	charMap
	pieces       trie
	scores       []float64 // log probabilities, by id
	unknown      int32
	unknownScore float64
}

const (
	wordStart = '▁'
	// unknownPenalty is how far an unknown character scores below the rarest piece.
	unknownPenalty = 10
)

// path is the best way found to cover the start of a word: its score and its last piece.
type path struct {
	score  float64
	id     int32
	length int32 // of that piece, in characters; 0 while there is no way
}

func (u *unigram) split(s *scratch) {
	s.word = s.word[:0]
	for _, c := range s.chars {
		space := unicode.IsSpace(c.r)
		if space || c.r == wordStart {
			u.flushWord(s)
		}
		if space {
			continue
		}
		if len(s.word) == 0 && c.r != wordStart {
			s.word = append(s.word, char{wordStart, c.start, c.start})
		}
		s.word = append(s.word, c)
	}
	u.flushWord(s)
}

// flushWord turns s.word into tokens by the Viterbi algorithm.
func (u *unigram) flushWord(s *scratch) {
	word := s.word
	s.word = word[:0]
	s.paths = append(s.paths[:0], make([]path, len(word)+1)...)
	paths := s.paths
	for start := range word {
		score, node, known := paths[start].score, int32(root), false
		for i, c := range word[start:] {
			if node = u.pieces.child(node, c.r); node == root {
				break
			}
			if id := u.pieces.ids[node]; id != noPiece {
				paths[start+i+1].offer(path{score + u.scores[id], id, int32(i + 1)})
				known = known || i == 0
			}
		}
		if !known {
			paths[start+1].offer(path{score + u.unknownScore, u.unknown, 1})
		}
	}

	first := len(s.tokens)
	for end := len(word); end > 0; {
		id, start := paths[end].id, end-int(paths[end].length)
		for id == u.unknown && start > 0 && paths[start].id == id { // a run of unknowns is one token
			start -= int(paths[start].length)
		}
		s.tokens, end = append(s.tokens, token(id, word[start:end])), start
	}
	slices.Reverse(s.tokens[first:])
}

// offer keeps the better path, and the earlier one in a tie.
func (p *path) offer(other path) {
	if p.length == 0 || other.score > p.score {
		*p = other
	}
}
