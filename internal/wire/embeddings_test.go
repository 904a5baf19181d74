package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func parseBatch(t testing.TB, body string) *Batch {
	t.Helper()
	b, err := ParseBatch([]byte(body))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func packed(numbers any) string {
	raw, _ := binary.Append(nil, binary.LittleEndian, numbers)
	return `"` + base64.StdEncoding.EncodeToString(raw) + `"`
}

func TestABatchThatCouldBeMisreadIsAnError(t *testing.T) {
	for _, body := range []string{
		`{}`, `[]`, `{"input":[]}`, `{"input":[[]]}`, `{"input":5}`, `{"input":["a",[1]]}`, `{"input":[1,"a"]}`, `{"input":[[1,null]]}`,
		`{"input":[{"image":"a"}]}`, `{"input":"a","input":"b"}`, `{"input":"a","Input":"b"}`, `{"input":"\ud800"}`,
		`{"input":"a","dimensions":"8"}`, `{"input":[` + strings.Repeat(`"",`, MaxInputs) + `""]}`,
	} {
		if _, err := ParseBatch([]byte(body)); err == nil {
			t.Errorf("%.60s was read", body)
		}
	}
}

func TestFaultyEmbeddingsAreErrors(t *testing.T) {
	const first = `{"data":[{"index":0,"embedding":[1,2]},`
	for _, body := range []string{
		``, `null`, `[]`, `{}`, `{"data":null}`, first, `{"data":[{"embedding":[1]}]}`,
		first + `{"index":0,"embedding":[1,2]}]}`, first + `{"index":2,"embedding":[1,2]}]}`, first + `{"index":1.5,"embedding":[1,2]}]}`,
		first + `{"index":"1","embedding":[1,2]}]}`, first + `{"embedding":[1]}]}`, first + `{"embedding":[]}]}`, first + `null]}`,
		first + `{"embedding":[1,null]}]}`, first + `{"embedding":[1,NaN]}]}`, first + `{"embedding":""}]}`, first + `{"embedding":"not base64!!"}]}`,
		first + `{"embedding":[1,2],"error":"too long"}]}`, first + `{"embedding":[1,2]}],"error":{"message":"no"}}`,
		first + `{"embedding":[1,2]}]} {}`, first + `{"embedding":[1,2]}],"data":[]}`,
	} {
		if _, err := ReadEmbeddings([]byte(body), 2); err == nil {
			t.Errorf("%s was read", body)
		}
	}
}

func TestOnlyFloat32IsConverted(t *testing.T) {
	floats, packs := parseBatch(t, `{"input":"a"}`), parseBatch(t, `{"input":"a","encoding_format":"base64"}`)
	for _, c := range []struct {
		asks        *Batch
		given, want string // want is "" if it must not be converted
	}{
		{floats, `[0.10000000000000002, -1e-7]`, `[0.10000000000000002,-1e-7]`},
		{packs, `[0.10000000000000002, -1e-7]`, packed([]float32{0.1, -1e-7})},
		{floats, packed([]float32{0.1, -1e-7}), `[0.1,-1e-07]`},
		{floats, strings.ReplaceAll(packed([]float32{0.5, 1.9999999}), "/", `\/`), `[0.5,1.9999999]`},
		{packs, `[1e39]`, ``},
		{packs, `[[1,2],[3,4]]`, ``},
		{floats, packed([]float64{0.1, 0.3, -0.0123, 0.0456, 0.789, -0.02}), ``},
		{floats, packed([]int8{12, -7, 99, 101, 3, 4, 5, 60}), ``},
		{floats, packed([]uint16{0x2e66, 0x251f}), ``}, // float16
		{floats, packed([]int8{1, 2, 3}), ``},
	} {
		e, err := ReadEmbeddings([]byte(`{"data":[{"embedding":`+c.given+`}]}`), 1)
		if err != nil {
			t.Fatal(err)
		}
		if v, ok := c.asks.Encode(e.Vectors[0]); ok != (c.want != "") || ok && string(v.value) != c.want {
			t.Errorf("%s gave %s, %v; want %q", c.given, v.value, ok, c.want)
		}
	}
}

func TestConvertingKeepsEveryBit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		given := packed(append(rapid.SliceOf(rapid.Float32Range(-1, 1)).Draw(t, "vector"), 0.5))
		floats := toFloats([]byte(given[1 : len(given)-1]))
		if back := toBase64(floats[1 : len(floats)-1]); string(back) != given {
			t.Fatalf("%s became %s and then %s", given, floats, back)
		}
	})
}

// anyJSON decodes with the standard library, and keeps the spelling of numbers.
func anyJSON(t *testing.T, text []byte) (v map[string]any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&v); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return v
}

// A part of a batch is the same request, with those inputs alone.
func FuzzBatch(f *testing.F) {
	for _, input := range []string{`"a"`, `[ "a" , "\u0062", "" ]`, `[1, 2]`, `[[1], [2, 3], [4]]`} {
		f.Add(`{"model":"m", "input": `+input+` ,"x":{"input":[1]},"encoding_format":"base64"}`, uint8(5))
	}
	f.Fuzz(func(t *testing.T, body string, mask uint8) {
		b, err := ParseBatch([]byte(body))
		if err != nil {
			return
		}
		want := anyJSON(t, b.Body)
		positions := []int{0}
		if list, _ := want["input"].([]any); len(b.Inputs) > 1 {
			kept := list[:1:1]
			for i := 1; i < len(list); i++ {
				if mask>>(i%8)&1 == 1 {
					positions, kept = append(positions, i), append(kept, list[i])
				}
			}
			want["input"] = kept
		}
		if got := anyJSON(t, b.Only(positions)); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

// An answer that is read comes out again with the same members, its results in order.
func FuzzEmbeddings(f *testing.F) {
	f.Add(`{"id": "a b", "data": [{"index": 1, "embedding": [1, 2e-3], "x": [ "\n" ]}, {"index": 0, "embedding": [3, 4]}], "usage": {"total_tokens": 2}}`)
	f.Add(`{"data":[{"embedding":"AAAAPw=="},{"embedding":"AAAAPw==","object":"embedding"}],"model":"m"}`)
	f.Add(`{"data":[{"embedding":[[1],[2]]},{"embedding":[[3]]}]}`)
	asIs, floats, packs := parseBatch(f, `{"input":"a","x":1}`), parseBatch(f, `{"input":"a"}`), parseBatch(f, `{"input":"a","encoding_format":"base64"}`)
	f.Fuzz(func(t *testing.T, body string) {
		e, err := ReadEmbeddings([]byte(body), 2)
		if err != nil {
			return
		}
		render := func(b *Batch) map[string]any {
			first, _ := b.Encode(e.Vectors[0])
			second, _ := b.Encode(e.Vectors[1])
			return anyJSON(t, e.Append(nil, []Vector{first, second}, 0))
		}
		render(floats)
		render(packs)
		want, ordered := anyJSON(t, []byte(body)), make([]any, 2)
		for i, result := range want["data"].([]any) {
			result := result.(map[string]any)
			if index := result["index"]; index != nil {
				i, _ = strconv.Atoi(fmt.Sprint(index)) // any other would not have been read
			}
			result["object"], result["index"], ordered[i] = "embedding", json.Number(fmt.Sprint(i)), result
		}
		want["data"] = ordered
		if got := render(asIs); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
