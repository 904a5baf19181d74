package complexity

import (
	"math"
	"math/bits"
)

// Feature is one input of the model.
type Feature struct {
	Index int32
	Value float32
}

// The model's inputs lie in this order: signals, which mean the same on any topic and in any
// language; hashed words and pairs of words; the embedding.
const (
	Bias       = 0
	Length     = 1
	FirstTerm  = 96
	FirstDim   = FirstTerm + 1<<termBits
	Inputs     = FirstDim + dimensions
	termBits   = 13
	dimensions = 384
)

// Features returns the inputs that describe the request alone, and those that describe the whole
// message. The vector may be nil.
func (q *Question) Features(vector []float32) (request, whole []Feature) {
	r, m, o := &q.request, &q.material, &q.options
	var inRequest, inWhole termSet
	inRequest.addTerms(r)
	inWhole = inRequest
	inWhole.addTerms(m)
	inWhole.addTerms(o)

	signals := append(make([]float32, 0, FirstTerm),
		1, damp(r.words), damp(max(0, r.words-12)), damp(float32(len(r.sentences))), damp(r.clauses),
		damp(r.longWords), damp(r.numbers), damp(r.mathMarks+r.escapes), damp(r.codeMarks),
		damp(min(m.words, 20)), damp(min(m.mathMarks, 8)), damp(min(m.codeMarks, 8)),
		damp(float32(len(o.sentences))), damp(float32(bits.OnesCount32(uint32(r.cues&work)))),
	)
	for _, count := range r.countCues() {
		signals = append(signals, damp(count))
	}
	signals = r.appendFocus(signals)
	request = inputs(signals, &inRequest, vector)

	all := r.shape
	all.add(m.shape)
	stem := all.words + (all.mathMarks+all.codeMarks)/2
	all.add(o.shape)
	signals = append(signals[:0],
		1, damp(stem), damp(all.words), damp(float32(len(r.sentences)+len(m.sentences))), damp(all.clauses),
		damp(all.longWords), damp(all.numbers), damp(all.mathMarks), damp(all.codeMarks), damp(all.escapes),
		damp(float32(len(o.sentences))), damp(o.words), damp(o.numbers), damp(o.mathMarks),
	)
	return request, inputs(signals, &inWhole, vector)
}

// appendFocus adds the signals of the sentences that ask or command. A long story that ends in
// "which country is that in?" is an easy question.
func (p *part) appendFocus(signals []float32) []float32 {
	var focus, opening cueSet
	var words float32
	for _, s := range p.sentences {
		if s.commands() || len(p.sentences) == 1 {
			focus, opening, words = focus|s.cues, opening|s.opening, words+s.words
		}
	}
	sums := p.cues&relations != 0 && p.numbers >= 2
	light := flag(focus&(chore|fact|casual|greeting) != 0 && focus&(work|steps|maths) == 0 && !sums)
	signals = append(signals, damp(words), light, light*damp(p.words-words),
		flag(sums), flag(sums)*damp(p.words), flag(focus&work != 0), flag(opening&work != 0))
	for kind := range cueKinds {
		signals = append(signals, flag(focus>>kind&1 != 0))
	}
	return signals
}

func flag(set bool) float32 {
	if set {
		return 1
	}
	return 0
}

func inputs(signals []float32, terms *termSet, vector []float32) []Feature {
	count := terms.len()
	features := make([]Feature, 0, len(signals)+count+len(vector))
	for i, value := range signals {
		features = append(features, Feature{int32(i), value})
	}
	value := float32(1 / math.Sqrt(float64(count+4)))
	for i, set := range terms {
		for ; set != 0; set &= set - 1 {
			features = append(features, Feature{int32(FirstTerm + i*64 + bits.TrailingZeros64(set)), value})
		}
	}
	for i, value := range vector {
		features = append(features, Feature{int32(FirstDim + i), value})
	}
	return features
}

// termSet is a set of hashes, by their top bits.
type termSet [1 << termBits / 64]uint64

func (s *termSet) add(hash uint32) {
	i := hash >> (32 - termBits)
	s[i/64] |= 1 << (i % 64)
}

// count returns how many of the hashes are in the set.
func (s *termSet) count(hashes []uint32) (n int) {
	for _, hash := range hashes {
		i := hash >> (32 - termBits)
		n += int(s[i/64] >> (i % 64) & 1)
	}
	return n
}

func (s *termSet) addTerms(p *part) {
	for _, sentence := range p.sentences {
		for _, t := range sentence.terms {
			s.add(t.word)
			s.add(t.pair)
		}
	}
}

func (s *termSet) len() (n int) {
	for _, set := range s {
		n += bits.OnesCount64(set)
	}
	return n
}

func (p *part) countCues() (counts [cueKinds]float32) {
	for _, s := range p.sentences {
		for _, t := range s.terms {
			for set := uint32(t.cues); set != 0; set &= set - 1 {
				counts[bits.TrailingZeros32(set)]++
			}
		}
	}
	return counts
}

// damp makes the tenth of anything count for less than the first.
func damp(count float32) float32 {
	if count == 0 {
		return 0
	}
	return float32(math.Log(1 + float64(count)))
}
