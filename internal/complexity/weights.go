package complexity

import (
	_ "embed"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"sync"
)

// Models holds a model for each embedder's ID, and under "" the one that needs no embedding.
type Models map[string]*Model

// A weights file is the magic and then, for each model, the length of its ID in a byte, the ID,
// and its weights as little-endian 16-bit multiples of step.
const (
	magic = "sooner complexity 1\n"
	step  = 1.0 / 4096
)

//go:embed weights.bin
var weightsFile []byte

var shipped = sync.OnceValue(func() Models {
	models, err := parseModels(weightsFile)
	if err != nil {
		panic(err) // the file is part of the build
	}
	return models
})

func (m *Model) functions() []*Weights { return []*Weights{&m.Hard, &m.Exam, &m.Gain} }

// Bytes returns the models as a weights file.
func (ms Models) Bytes() []byte {
	data := []byte(magic)
	for _, id := range slices.Sorted(maps.Keys(ms)) {
		data = append(append(data, byte(len(id))), id...)
		for _, weights := range ms[id].functions() {
			for _, w := range weights {
				data = binary.LittleEndian.AppendUint16(data, uint16(stepsOf(w)))
			}
		}
	}
	return data
}

func parseModels(data []byte) (Models, error) {
	if len(data) < len(magic) || string(data[:len(magic)]) != magic {
		return nil, errors.New("complexity: weights of another version")
	}
	models := Models{}
	for data = data[len(magic):]; len(data) > 0; {
		model, idEnd := new(Model), 1+int(data[0])
		if len(data) < idEnd+2*Inputs*len(model.functions()) {
			return nil, errors.New("complexity: the weights are cut short")
		}
		models[string(data[1:idEnd])], data = model, data[idEnd:]
		for _, weights := range model.functions() {
			for i := range weights {
				weights[i] = float32(int16(binary.LittleEndian.Uint16(data[2*i:]))) * step
			}
			data = data[2*Inputs:]
		}
	}
	return models, nil
}
