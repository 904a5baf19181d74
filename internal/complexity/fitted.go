package complexity

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"

	"gonum.org/v1/gonum/stat"
)

// Graded is a question with how much more often the large model answered it well, from -1 to 1.
type Graded struct {
	Text string
	Gain float64
	Embedding
}

// Fitted corrects the score by one user's outcomes. A question of their mean gain scores 0.5.
type Fitted struct {
	embedder string
	packed   packedFit
	weights  Weights
}

// A packedFit's fields are exported for encoding/binary.
type packedFit struct {
	Version     uint8
	Slope, Mean float32 // of the shipped score
	Steps       [Inputs]int16
}

const fittedVersion = 1

// Fit weighs the shipped score by how well it tells the gain, and learns what that leaves over.
func Fit(rows []Graded) *Fitted {
	f := &Fitted{embedder: rows[0].Embedder}
	scores, gains, data := make([]float64, len(rows)), make([]float64, len(rows)), make([]Observation, len(rows))
	for i, row := range rows {
		q := Read(row.Text)
		scores[i], gains[i], data[i] = q.Score(row.Embedding), row.Gain, Observation{Features: f.features(q, row.Embedding), Weight: 1}
	}
	meanScore, meanGain := stat.Mean(scores, nil), stat.Mean(gains, nil)
	slope := max(stat.Covariance(scores, gains, nil)/(stat.Variance(scores, nil)+1e-6), 0)
	for i := range data {
		data[i].Target = gains[i] - meanGain - slope*(scores[i]-meanScore)
	}
	f.packed = packedFit{Version: fittedVersion, Slope: float32(slope), Mean: float32(meanScore)}
	for i, w := range Ridge(data, GainPenalty, 0) {
		f.packed.Steps[i] = stepsOf(w)
	}
	return f.unpack()
}

func (f *Fitted) unpack() *Fitted {
	for i, steps := range f.packed.Steps {
		f.weights[i] = float32(steps) * step
	}
	return f
}

func (f *Fitted) features(q *Question, e Embedding) []Feature {
	if e.Embedder != f.embedder || !q.described(e) || len(e.Vector) != dimensions {
		e.Vector = nil
	}
	_, whole := q.Features(e.Vector)
	return whole
}

// Score is [Question.Score] with the correction. f may be nil.
func (f *Fitted) Score(q *Question, e Embedding) float64 {
	score := q.Score(e)
	if f == nil {
		return score
	}
	return logistic(10 * (float64(f.packed.Slope)*(score-float64(f.packed.Mean)) + f.weights.Apply(f.features(q, e))))
}

// String returns the weights as text for a config file.
func (f *Fitted) String() string {
	data, _ := binary.Append(nil, binary.LittleEndian, &f.packed) // fixed-size data cannot fail
	return base64.StdEncoding.EncodeToString(append(data, f.embedder...))
}

// ParseFitted reads what [Fitted.String] wrote.
func ParseFitted(text string) (*Fitted, error) {
	f := new(Fitted)
	data, err := base64.StdEncoding.DecodeString(text)
	if err == nil {
		var n int
		n, err = binary.Decode(data, binary.LittleEndian, &f.packed)
		f.embedder = string(data[n:])
	}
	if sum := float64(f.packed.Slope + f.packed.Mean); err != nil || f.packed.Version != fittedVersion || math.IsNaN(sum) || math.IsInf(sum, 0) {
		return nil, errors.New("the weights are damaged, or of another version: tune again")
	}
	return f.unpack(), nil
}

// stepsOf rounds a weight for storing.
func stepsOf(w float32) int16 {
	return int16(min(max(math.Round(float64(w)/step), math.MinInt16), math.MaxInt16))
}
