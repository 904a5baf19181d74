// Package scorer is the small trained model that weighs the differences between two questions.
//
// It gives each difference its own chance of changing the answer, and the score is the chance that
// none does. So one telling word is never averaged away by many harmless ones, and it can be named.
package scorer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/sooner-llm/sooner/internal/kernel"
)

const (
	// Features is how many measurements describe a difference.
	Features = 133
	// Width is the length of a word's vector.
	Width = 384

	rank   = 8   // a word's vector is seen only through this many directions, too few to learn topics
	known  = 768 // the commonest words also have a few traits of their own
	traits = 4
	learnt = 2*rank + 2*traits
	inputs = Features + learnt
	hidden = 32

	version = 1
)

// A Difference is a word that one question has and the other lacks, or has in another place.
type Difference struct {
	Features [Features]float32
	// Word is the word's vector and Rival that of the nearest word in the other question. Both are
	// nil for a difference between the questions as wholes.
	Word, Rival []float32
	// Key and RivalKey identify the two words.
	Key, RivalKey uint64
}

// A network's fields are exported for encoding/binary.
type network struct {
	Directions [rank][Width]float32
	Traits     [(known + 1) * traits]float32 // the last are shared by all other words
	Hidden     [hidden][inputs]float32
	HiddenBias [hidden]float32
	Output     [hidden]float32
	OutputBias [1]float32
}

// A Model averages a few networks, which err in different places.
type Model struct {
	vocabulary [known]uint64 // sorted
	networks   []network
}

// traitsOf returns where the traits of the two words start.
func (m *Model) traitsOf(d *Difference) (at [2]int) {
	for side, key := range [2]uint64{d.Key, d.RivalKey} {
		i, ok := slices.BinarySearch(m.vocabulary[:], key)
		if !ok {
			i = known
		}
		at[side] = i * traits
	}
	return at
}

// activations are what a pass through a network leaves for training.
type activations struct {
	input    [inputs]float32
	gap      [rank]float32
	traitsAt [2]int
	hidden   [hidden]float32
}

// logit returns the log-odds that d changes the answer.
func (n *network) logit(d *Difference, a *activations) float32 {
	copy(a.input[:], d.Features[:])
	for k := range rank {
		var own, rival float32
		if d.Word != nil {
			own, rival = kernel.DotFloat(n.Directions[k][:], d.Word), kernel.DotFloat(n.Directions[k][:], d.Rival)
		}
		a.gap[k] = own - rival
		a.input[Features+k], a.input[Features+rank+k] = own, a.gap[k]*a.gap[k]
	}
	for side, at := range a.traitsAt {
		copy(a.input[Features+2*rank+side*traits:], n.Traits[at:at+traits])
	}
	for h := range hidden {
		a.hidden[h] = max(0, n.HiddenBias[h]+kernel.DotFloat(n.Hidden[h][:], a.input[:]))
	}
	return n.OutputBias[0] + kernel.DotFloat(n.Output[:], a.hidden[:])
}

// surprise turns log-odds into minus the log of the chance that the answer stays the same.
func surprise(logit float32) float64 {
	return max(float64(logit), 0) + math.Log1p(math.Exp(-math.Abs(float64(logit))))
}

// Score returns the chance that no difference changes the answer, and the index of the one most
// likely to.
func (m *Model) Score(differences []Difference) (score float32, worst int) {
	var a activations
	var total, most float64
	for i := range differences {
		var sum float64
		a.traitsAt = m.traitsOf(&differences[i])
		for n := range m.networks {
			sum += surprise(m.networks[n].logit(&differences[i], &a))
		}
		if total += sum; sum > most {
			most, worst = sum, i
		}
	}
	return float32(math.Exp(-total / float64(len(m.networks)))), worst
}

// Bytes returns the model as Load reads it: a version, then the weights.
func (m *Model) Bytes() []byte {
	data, _ := binary.Append([]byte{version}, binary.LittleEndian, m.vocabulary[:]) // fixed-size data cannot fail
	data, _ = binary.Append(data, binary.LittleEndian, m.networks)
	return data
}

// Load reads what Bytes wrote.
func Load(data []byte) (*Model, error) {
	m := &Model{}
	head, size := 1+binary.Size(m.vocabulary), binary.Size(network{})
	if len(data) <= head || data[0] != version || (len(data)-head)%size != 0 {
		return nil, errors.New("scorer: the weights are for another version of the model")
	}
	m.networks = make([]network, (len(data)-head)/size)
	r := bytes.NewReader(data[1:])
	return m, errors.Join(binary.Read(r, binary.LittleEndian, m.vocabulary[:]), binary.Read(r, binary.LittleEndian, m.networks))
}
