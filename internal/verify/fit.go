package verify

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sooner-llm/sooner/internal/verify/scorer"
)

const (
	// The largest groups of at least topicSize questions become topics.
	topicSize = 5
	maxTopics = 512
	// shrinkage adds this share of the mean variance to every direction, so that none looks
	// free of wording only because there are few questions.
	shrinkage = 0.3
)

// Fit learns a user's topics by linear discriminant analysis. Each group holds the vectors of different
// questions that share an answer, and may hold only one.
func (v *Verifier) Fit(embedder string, groups [][][]float32) (*Fitted, error) {
	if !v.Calibrated() {
		return nil, errors.New("only the supported embedding models have a score to fit")
	}
	groups = slices.SortedStableFunc(slices.Values(groups), func(a, b [][]float32) int { return len(b) - len(a) })
	if len(groups) < 2 || len(groups[1]) < topicSize {
		return nil, fmt.Errorf("it takes two or more groups of %d different questions that share an answer", topicSize)
	}
	const width = scorer.Width
	var points, residuals []float64
	var centres [][]float32
	for _, group := range groups {
		first := len(points)
		for _, vector := range group {
			for _, x := range vector {
				points = append(points, float64(x))
			}
		}
		if len(group) > 1 {
			residuals = append(residuals, points[first:]...)
			if mean := centre(residuals[len(residuals)-len(group)*width:]); len(group) >= topicSize && len(centres) < maxTopics {
				centres = append(centres, mean)
			}
		}
	}
	mean := centre(points)
	found, variances, err := discriminate(covariance(points), covariance(residuals))
	if err != nil {
		return nil, err
	}

	f := &Fitted{embedder: embedder, space: space{Version: fittedVersion, Topics: uint16(len(centres))}}
	for k := range directions {
		direction := mat.Col(nil, k, found)
		scale := floats.Norm(direction, math.Inf(1)) / math.MaxInt8
		f.space.Scales[k], f.space.Variance[k] = float32(scale), float32(max(variances[k], 1))
		for i, x := range direction {
			f.space.Directions[k][i] = int8(math.Round(x / scale))
		}
	}
	f.unpack()
	f.space.Centre = f.project(mean)
	for _, c := range centres {
		f.topics = append(f.topics, f.project(c))
	}
	return f, nil
}

// centre takes their mean from vectors that lie one after another, and returns it.
func centre(vectors []float64) []float32 {
	sum, mean := make([]float64, scorer.Width), make([]float32, scorer.Width)
	for vector := range slices.Chunk(vectors, scorer.Width) {
		floats.AddScaled(sum, scorer.Width/float64(len(vectors)), vector)
	}
	for vector := range slices.Chunk(vectors, scorer.Width) {
		floats.Sub(vector, sum)
	}
	for i, x := range sum {
		mean[i] = float32(x)
	}
	return mean
}

func covariance(centred []float64) *mat.SymDense {
	var c mat.SymDense
	n := len(centred) / scorer.Width
	c.SymOuterK(1/float64(n), mat.NewDense(n, scorer.Width, centred).T())
	return &c
}

// discriminate finds the directions in which all the questions vary most, relative to how much those of
// one group do.
func discriminate(all, within *mat.SymDense) (found *mat.Dense, variances []float64, err error) {
	const width = scorer.Width
	ridge := shrinkage * within.Trace() / width
	for i := range width {
		within.SetSym(i, i, within.At(i, i)+ridge)
	}
	var root mat.Cholesky
	var whiten mat.TriDense
	if !root.Factorize(within) || whiten.InverseTri(root.RawU()) != nil {
		return nil, nil, errors.New("the questions that share an answer do not differ")
	}
	var white, axes mat.Dense
	var eigen mat.EigenSym
	if white.Product(whiten.T(), all, &whiten); !eigen.Factorize(mat.NewSymDense(width, white.RawMatrix().Data), true) {
		return nil, nil, errors.New("the directions did not converge")
	}
	eigen.VectorsTo(&axes) // the widest last
	found = new(mat.Dense)
	found.Mul(&whiten, axes.Slice(0, width, width-directions, width))
	return found, eigen.Values(nil)[width-directions:], nil
}
