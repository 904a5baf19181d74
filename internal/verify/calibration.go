package verify

import (
	"embed"

	"github.com/sooner-llm/sooner/internal/verify/scorer"
)

// A dial holds a value for each level, strictest first.
type dial [3]float32

func (d dial) at(level Level) float32 { return d[max(Strict, min(level, Loose))-Strict] }

// A calibration is the settings for one embedder.
type calibration struct {
	weights     string // a file that the calibrate command writes
	englishOnly bool
	floor       dial // least cosine
	least       dial // least score
}

// calibrations are by encoder ID, since weights trained on one model's vectors mean nothing for
// another's.
var calibrations = map[string]calibration{
	"32df3b562d1ba68d24b48725a93b9656": {
		weights: "weights/paraphrase-multilingual-MiniLM-L12-v2.bin",
		floor:   dial{0.88, 0.83, 0.75},
		least:   dial{0.95, 0.82, 0.6},
	},
	"397cb96fc88e6931633a0d4effd491d0": {
		weights:     "weights/all-MiniLM-L6-v2.bin",
		englishOnly: true,
		floor:       dial{0.88, 0.83, 0.75},
		least:       dial{0.95, 0.82, 0.6},
	},
}

// cautious is for the rest, whose cosines could be on any scale.
var cautious = calibration{floor: dial{0.94, 0.9, 0.9}}

//go:embed weights
var weights embed.FS

// For returns the verifier for an embedder: a calibrated one for the ID of a supported encoder,
// and a cautious one for any other.
func For(embedderID string) *Verifier {
	c, ok := calibrations[embedderID]
	if !ok {
		return &Verifier{calibration: cautious}
	}
	data, _ := weights.ReadFile(c.weights)
	model, _ := scorer.Load(data) // a test checks the embedded files
	return &Verifier{c, model}
}

// With returns v with other weights, so that they can be measured before they ship.
func (v *Verifier) With(model *scorer.Model) *Verifier { return &Verifier{v.calibration, model} }

// Calibrated reports whether the verifier has a trained score for its embedder.
func (v *Verifier) Calibrated() bool { return v.model != nil }

func (c *calibration) reads(q *Question) bool {
	return !c.englishOnly || q.language.script == latin && (q.language.variety == english || q.language.variety == "")
}
