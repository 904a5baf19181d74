package verify

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/sooner-llm/sooner/internal/kernel"
	"github.com/sooner-llm/sooner/internal/verify/scorer"
)

// Fitted is what one user's labels add to the shipped score. That score is kept from learning topics,
// so that it carries over to any. This learns just that: where each group of questions with one answer
// lies, along the directions that tell the groups apart.
type Fitted struct {
	embedder string
	space    space
	topics   [][directions]float32 // their centres
	unpacked [directions][scorer.Width]float32
}

const (
	directions = 64
	// fittedFloor is below the shipped ones, since the labels vouch for more distant rewordings.
	fittedFloor = 0.6
	// The directions are far from independent, so their evidence is divided by this.
	temperature = 4
	// topicWeight is the topics' share of the log-odds. The shipped score has the rest.
	topicWeight = 2.0 / 3

	fittedVersion = 1
)

// A space is scaled so that a topic's questions vary by 1 along each direction. Its fields are exported
// for encoding/binary.
type space struct {
	Version    uint8
	Topics     uint16
	Scales     [directions]float32
	Centre     [directions]float32 // of all the questions
	Variance   [directions]float32 // likewise
	Directions [directions][scorer.Width]int8
}

// ParseFitted reads what [Fitted.String] wrote.
func ParseFitted(text string) (*Fitted, error) {
	damaged := errors.New("the weights are damaged, or of another version: tune again")
	f := new(Fitted)
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, damaged
	}
	n, err := binary.Decode(data, binary.LittleEndian, &f.space)
	if err != nil || f.space.Version != fittedVersion || f.space.Topics > maxTopics {
		return nil, damaged
	}
	f.topics = make([][directions]float32, f.space.Topics)
	more, err := binary.Decode(data[n:], binary.LittleEndian, f.topics)
	if err != nil {
		return nil, damaged
	}
	f.embedder = string(data[n+more:])
	f.unpack()
	return f, nil
}

// String returns the weights as text for a config file.
func (f *Fitted) String() string {
	data, _ := binary.Append(nil, binary.LittleEndian, &f.space) // fixed-size data cannot fail
	data, _ = binary.Append(data, binary.LittleEndian, f.topics)
	return base64.StdEncoding.EncodeToString(append(data, f.embedder...))
}

// Embedder names the embedder whose vectors it was fitted to.
func (f *Fitted) Embedder() string { return f.embedder }

func (f *Fitted) unpack() {
	for k := range f.unpacked {
		for i, steps := range f.space.Directions[k] {
			f.unpacked[k][i] = float32(steps) * f.space.Scales[k]
		}
	}
}

func (f *Fitted) project(vector []float32) (point [directions]float32) {
	for k := range point {
		point[k] = kernel.DotFloat(f.unpacked[k][:], vector) - f.space.Centre[k]
	}
	return point
}

// place returns the chance that a question is of each topic, and last that it is of none.
func (f *Fitted) place(vector []float32) []float64 {
	point, chances := f.project(vector), make([]float64, len(f.topics)+1)
	for k, x := range point {
		for t := range f.topics {
			gap := x - f.topics[t][k]
			chances[t] += float64(gap * gap)
		}
		chances[len(f.topics)] += float64(x*x/f.space.Variance[k]) + math.Log(float64(f.space.Variance[k]))
	}
	floats.Scale(-0.5/temperature, chances)
	total := floats.LogSumExp(chances)
	for t := range chances {
		chances[t] = math.Exp(chances[t] - total)
	}
	return chances
}

// Score is the chance that two questions share an answer, from their vectors and their shipped score.
// Two questions that are of no known topic keep that score.
func (f *Fitted) Score(a, b []float32, shipped float32) float32 {
	x, y, none := f.place(a), f.place(b), len(f.topics)
	together := floats.Dot(x[:none], y[:none]) + x[none]*y[none]*float64(shipped)
	logOdds := func(p float64) float64 { return math.Log((p + 1e-4) / (1 + 1e-4 - p)) }
	return float32(1 / (1 + math.Exp(-topicWeight*logOdds(together)-(1-topicWeight)*logOdds(float64(shipped)))))
}
