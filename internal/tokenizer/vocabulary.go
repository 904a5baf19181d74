package tokenizer

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// maxPiece bounds the work for each character of a text. Real pieces are under 64 bytes.
const maxPiece = 1024

// vocabulary decodes straight into a trie, with no string or map entry for each piece. WordPiece
// writes it as {piece: id}, and Unigram as [[piece, score]] in the order of the ids.
type vocabulary struct {
	pieces trie
	scores []float64
	piece  []byte // the one being read
}

func (v *vocabulary) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	open, err := dec.ReadToken()
	if err != nil {
		return err
	}
	read, end := v.readScored, jsontext.KindEndArray
	if open.Kind() == jsontext.KindBeginObject {
		read, end = v.readNumbered, jsontext.KindEndObject
	} else if open.Kind() != jsontext.KindBeginArray {
		return errors.New("the vocabulary is neither an object nor an array")
	}
	for dec.PeekKind() != end {
		if err := read(dec); err != nil {
			return err
		}
	}
	_, err = dec.ReadToken()
	return err
}

func (v *vocabulary) readNumbered(dec *jsontext.Decoder) error {
	number, err := v.readPiece(dec)
	if err != nil {
		return err
	}
	id, err := strconv.ParseUint(string(number), 10, 31)
	if err != nil {
		return err
	}
	return v.pieces.add(v.piece, int32(id))
}

func (v *vocabulary) readScored(dec *jsontext.Decoder) error {
	if err := expect(dec, jsontext.KindBeginArray); err != nil {
		return err
	}
	number, err := v.readPiece(dec)
	if err != nil {
		return err
	}
	score, err := parseScore(number)
	if err != nil {
		return err
	}
	if err := v.pieces.add(v.piece, int32(len(v.scores))); err != nil {
		return err
	}
	v.scores = append(v.scores, score)
	return expect(dec, jsontext.KindEndArray)
}

// readPiece reads a string into v.piece and returns the value that follows it.
func (v *vocabulary) readPiece(dec *jsontext.Decoder) (jsontext.Value, error) {
	quoted, err := dec.ReadValue()
	if err != nil {
		return nil, err
	}
	if v.piece, err = jsontext.AppendUnquote(v.piece[:0], quoted); err != nil {
		return nil, err
	}
	if len(v.piece) > maxPiece {
		return nil, fmt.Errorf("a piece is longer than %d bytes", maxPiece)
	}
	return dec.ReadValue()
}

func expect(dec *jsontext.Decoder, want jsontext.Kind) error {
	got, err := dec.ReadToken()
	if err == nil && got.Kind() != want {
		return fmt.Errorf("found %v in place of %v", got.Kind(), want)
	}
	return err
}

// parseScore rounds as the reference's JSON parser does: the digits to a float, then one division.
// That can be a bit off the nearest float, and the bit decides between splits that would tie, as
// in a run of one letter.
func parseScore(number []byte) (float64, error) {
	digits, negative := bytes.CutPrefix(number, []byte("-"))
	var mantissa uint64
	decimals := 0
	for i, b := range digits {
		switch {
		case b == '.':
			decimals = len(digits) - 1 - i
		case '0' <= b && b <= '9' && mantissa < math.MaxUint64/10:
			mantissa = mantissa*10 + uint64(b-'0')
		default:
			return strconv.ParseFloat(string(number), 64)
		}
	}
	score := float64(mantissa) / math.Pow10(decimals)
	if negative {
		score = -score
	}
	return score, nil
}
