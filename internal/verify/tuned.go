package verify

import (
	"fmt"
	"math"

	"github.com/sooner-llm/sooner/internal/encoder"
)

// Weigh is Judge for a caller with a least score of its own, which [Verdict.At] then applies. So one
// verdict serves for any least score. f may be nil. The firm rules hold whatever it is.
func (v *Verifier) Weigh(asked, stored *Question, c Comparison, f *Fitted) Verdict {
	var a, b *encoder.Encoding
	if encodings := c.Encodings; encodings != nil {
		c.Encodings = func() (_, _ *encoder.Encoding) {
			a, b = encodings()
			return a, b
		}
	}
	never := float32(math.Inf(1))
	open := *v
	open.floor, open.least = dial{}, dial{never, never, never}
	verdict := open.Judge(asked, stored, c)
	if f != nil && verdict.Scored() {
		verdict.Score = f.Score(a.Vector, b.Vector, verdict.Score)
		verdict.Reason = fmt.Sprintf("too far apart for the fitted verifier (score %.2f)", verdict.Score)
	}
	return verdict
}

// WeighFloor is the least cosine worth weighing.
func (v *Verifier) WeighFloor(f *Fitted) float32 {
	if f != nil {
		return min(v.Floor(Loose), fittedFloor)
	}
	return v.Floor(Loose)
}

// Scored reports whether a verdict of Weigh rests on its score alone.
func (v Verdict) Scored() bool { return !v.Same && v.Score > 0 }

// At settles a verdict of Weigh.
func (v Verdict) At(least float32) Verdict {
	if v.Scored() && v.Score >= least {
		return Verdict{Same: true, Score: v.Score, Reason: fmt.Sprintf("same question, score %.2f", v.Score)}
	}
	return v
}
