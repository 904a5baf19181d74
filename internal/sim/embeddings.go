package sim

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"net/http"
)

// Vector returns the embedding that the provider gives an input, as Call.Inputs spells it.
// It has unit length and carries no meaning. Zero dimensions are the default of 32.
func Vector(model, input string, dimensions int) []float32 {
	random := rand.New(rand.NewChaCha8(sha256.Sum256(encode([]string{model, input}))))
	vector, squares := make([]float32, cmp.Or(dimensions, 32)), 0.0
	for i := range vector {
		vector[i] = float32(random.NormFloat64())
		squares += float64(vector[i]) * float64(vector[i])
	}
	for i := range vector {
		vector[i] /= float32(math.Sqrt(squares))
	}
	return vector
}

// embeddings is a request to OpenAI's embeddings.
type embeddings struct {
	openAI
	Input      any    `json:"input"`
	Dimensions *int   `json:"dimensions"`
	Format     string `json:"encoding_format"`
}

func (r *embeddings) read(x *exchange) *refusal {
	const maxInputs, maxDimensions = 2048, 3072
	inputs := []any{r.Input}
	if list, isList := r.Input.([]any); isList && len(list) > 0 {
		if _, isToken := list[0].(float64); !isToken {
			inputs = list
		}
	}
	for i, input := range inputs {
		text, _ := input.(string)
		size := tokens(len(text))
		if list, isList := input.([]any); isList {
			text, size = string(encode(list)), len(list)
		}
		if size == 0 {
			return refuse(http.StatusBadRequest, "input[%d] must be a text or a token array, and not empty", i)
		}
		x.call.Inputs, x.input = append(x.call.Inputs, text), x.input+size
	}
	switch {
	case len(inputs) > maxInputs:
		return refuse(http.StatusBadRequest, "more than %d inputs", maxInputs)
	case r.Dimensions != nil && (*r.Dimensions < 1 || *r.Dimensions > maxDimensions):
		return refuse(http.StatusBadRequest, "dimensions must be from 1 to %d", maxDimensions)
	case r.Format != "" && r.Format != "float" && r.Format != "base64":
		return refuse(http.StatusBadRequest, "encoding_format must be float or base64")
	}
	return nil
}

func (r *embeddings) whole(x *exchange) any {
	var data []object
	for i, input := range x.call.Inputs {
		vector := Vector(r.Model, input, *cmp.Or(r.Dimensions, new(0)))
		var embedding any = vector
		if r.Format == "base64" {
			packed, _ := binary.Append(nil, binary.LittleEndian, vector) // floats have a fixed size
			embedding = base64.StdEncoding.EncodeToString(packed)
		}
		data = append(data, object{"object": "embedding", "index": i, "embedding": embedding})
	}
	return object{"object": "list", "data": data, "model": r.Model, "usage": object{"prompt_tokens": x.input, "total_tokens": x.input}}
}
