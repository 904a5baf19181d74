package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
)

// A Vector is one result, ready to be sent. It is stored in the encoding in which it came, so that
// the usual hit is a copy and gives the provider's own digits.
type Vector struct {
	members []byte
	value   []byte // an array, or a string of base64
}

// storedVector puts an embedding after head, if it is base64, numbers, or rows of numbers.
func storedVector(head []byte, v value) (body []byte, ok bool) {
	if isText(v) {
		raw, err := base64.StdEncoding.AppendDecode(nil, v.text())
		quote := []byte{'"'}
		return slices.Concat(head, quote, v.text(), quote), err == nil && len(raw) > 0 && base64.StdEncoding.EncodedLen(len(raw)) == len(v.text())
	}
	if countNumbers(v) == 0 {
		for _, row := range v.elements() {
			if ok = countNumbers(row) > 0; !ok {
				break
			}
		}
		if !ok {
			return nil, false
		}
	}
	return slices.Concat(head, v.canonical()), true // of numbers, that is compact JSON
}

func vectorOf(a *Answer) Vector {
	members, value, _ := bytes.Cut(a.Body, []byte{'\n'})
	return Vector{members, value}
}

func (v Vector) isBase64() bool { return v.value[0] == '"' }
func (v Vector) inner() []byte  { return v.value[1 : len(v.value)-1] }

// Width returns how many numbers the vector has, taking base64 for float32. It is 0 for rows, of
// which each input has its own number.
func (v Vector) Width() int {
	switch {
	case v.isBase64():
		return len(bytes.TrimRight(v.inner(), "=")) * 3 / 4 / 4
	case v.value[1] == '[':
		return 0
	}
	return bytes.Count(v.value, []byte{','}) + 1
}

// Encode returns one of Embeddings.Vectors in the encoding that the batch asks for. If that cannot
// be done with certainty, it returns it as it came, and false.
func (b *Batch) Encode(a *Answer) (v Vector, ok bool) {
	if v = vectorOf(a); b.opaque || v.isBase64() == b.base64 {
		return v, true
	}
	convert := toFloats
	if b.base64 {
		convert = toBase64
	}
	if value := convert(v.inner()); value != nil {
		return Vector{v.members, value}, true
	}
	return v, false
}

// toBase64 rounds numbers to the little-endian float32 that the SDKs decode.
func toBase64(numbers []byte) []byte {
	raw := make([]byte, 0, len(numbers)/2)
	for number := range bytes.SplitSeq(numbers, []byte{','}) {
		f, err := strconv.ParseFloat(string(number), 32)
		if err != nil {
			return nil
		}
		raw = binary.LittleEndian.AppendUint32(raw, math.Float32bits(float32(f)))
	}
	return append(base64.StdEncoding.AppendEncode([]byte{'"'}, raw), '"')
}

// The largest number of an embedding lies between these. Bytes of another type, read as float32,
// all but never do: int8 and float64 give huge numbers, and float16 tiny ones.
const leastPeak, greatestPeak = 1e-3, 1e4

// toFloats gives each float32 the fewest digits that read back as it.
func toFloats(text []byte) []byte {
	raw, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil || len(raw)%4 != 0 {
		return nil
	}
	out, peak := append(make([]byte, 0, 4*len(raw)), '['), 0.0
	for word := range slices.Chunk(raw, 4) {
		f := float64(math.Float32frombits(binary.LittleEndian.Uint32(word)))
		out, peak = append(strconv.AppendFloat(out, f, 'g', -1, 32), ','), max(peak, math.Abs(f))
	}
	if leastPeak <= peak && peak <= greatestPeak { // which a NaN fails too
		return append(out[:len(out)-1], ']')
	}
	return nil
}
