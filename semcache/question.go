package semcache

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/sooner-llm/sooner/internal/encoder"
)

// ErrOtherEmbedder means that a stored vector was made by other weights. Embed
// its text again.
var ErrOtherEmbedder = errors.New("the vector was made by another embedder")

// A marshalled vector is a version byte, an origin, and a byte a component.
const (
	vectorVersion = 1
	vectorHeader  = 1 + len(origin{})
)

// origin is a digest of an embedder's name and vector size.
type origin [16]byte

func originOf(name string, dim int) origin {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s", dim, name))
	return origin(sum[:])
}

// Question is an embedded text. It never changes, and serves any Cache with the
// same embedder. It holds tens of kilobytes, so keep it no longer than a request.
type Question struct {
	text      string
	vector    []float32
	quantized []int8
	origin    origin
	encoding  *encoder.Encoding // nil unless the embedder is a Model
}

// Text returns the text that was embedded.
func (q *Question) Text() string { return q.text }

// Vector returns the text's vector, of length 1. The caller must not change it.
func (q *Question) Vector() []float32 { return q.vector }

// MarshalVector returns the vector in the form that [Cache.Restore] reads: a
// byte for each component, after 17 that name the format and the embedder.
func (q *Question) MarshalVector() []byte {
	data := make([]byte, 0, vectorHeader+len(q.quantized))
	data = append(append(data, vectorVersion), q.origin[:]...)
	for _, v := range q.quantized {
		data = append(data, byte(v))
	}
	return data
}

func unmarshalVector(data []byte, want origin, dim int) ([]int8, error) {
	switch {
	case len(data) < vectorHeader:
		return nil, fmt.Errorf("the stored vector is damaged: it has only %d bytes", len(data))
	case data[0] != vectorVersion:
		return nil, fmt.Errorf("the stored vector has format %d, and this version reads format %d", data[0], vectorVersion)
	case !bytes.HasPrefix(data[1:], want[:]):
		return nil, ErrOtherEmbedder
	case len(data) != vectorHeader+dim:
		return nil, fmt.Errorf("the stored vector is damaged: it has %d of %d components", len(data)-vectorHeader, dim)
	}
	vector := make([]int8, dim)
	for i, b := range data[vectorHeader:] {
		vector[i] = int8(b)
	}
	if slices.Min(vector) == math.MinInt8 {
		return nil, errors.New("the stored vector is damaged: a component is out of range")
	}
	return vector, nil
}
