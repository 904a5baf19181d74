package wire

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

const sentence = "You are a helpful assistant for a bank; be brief.\n"

// benchRequests returns requests of about 1 KB, and one of 30 KB.
func benchRequests() map[string]string {
	const tool = `{"type":"function","function":{"name":"get_weather","description":"Get the weather in a city",` +
		`"parameters":{"type":"object","properties":{"city":{"type":"string"},"days":{"type":"integer"}},"required":["city"]}}}`
	const exchange = `{"role":"user","content":"What is my balance today?"},{"role":"assistant","content":"It is 120 euros, before the card payment."},`
	prompt := func(system string) string {
		return `{"model":"gpt-6-luna","temperature":0.2,"messages":[{"role":"system","content":"` + system +
			`"},{"role":"user","content":"How do I reset my PIN?"}]}`
	}
	english := strings.ReplaceAll(sentence, "\n", `\n`)
	return map[string]string{
		"english": prompt(strings.Repeat(english, 17)),
		"chinese": prompt(strings.Repeat(`你是银行的客服助手，请简短回答。\n`, 17)),
		"escaped": prompt(strings.Repeat(`\u4f60\u662f\u94f6\u884c`, 36)),
		"tools":   withParams(`"model":"gpt-6-luna","tools":[` + strings.Repeat(tool+",", 3) + tool + `]`),
		"turns":   `{"model":"gpt-6-luna","messages":[` + strings.Repeat(exchange, 7) + `{"role":"user","content":"Thanks"}]}`,
		"30KB":    prompt(strings.Repeat(english, 600)),
	}
}

// BenchmarkParse times all of Parse beside jsontext's check of validity alone.
func BenchmarkParse(b *testing.B) {
	requests := benchRequests()
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		body := []byte(requests[name])
		b.Run(name+"/wire", func(b *testing.B) {
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			for b.Loop() {
				r, err := Chat.Parse(body)
				if err != nil {
					b.Fatal(err)
				}
				r.Release()
			}
		})
		b.Run(name+"/jsontext", func(b *testing.B) {
			b.SetBytes(int64(len(body)))
			for b.Loop() {
				if !jsontext.Value(body).IsValid() {
					b.Fatal("invalid")
				}
			}
		})
	}
}

// BenchmarkAnswer times the handling of a 1 KB answer.
func BenchmarkAnswer(b *testing.B) {
	a := read(b, `{"id":"c","object":"chat.completion","created":1800000000,"model":"gpt-6-luna","choices":[{"index":0,"message":{"role":"assistant","content":`+
		string(quote(strings.Repeat(sentence, 15)))+`,"refusal":null},"logprobs":null,"finish_reason":"stop"}],"usage":{"prompt_tokens":250,"completion_tokens":190,"total_tokens":440}}`)
	var buf []byte
	run := func(name string, f func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				f()
			}
		})
	}
	run("AppendPlain", func() { buf = Chat.AppendPlain(buf[:0], a, "0123456789abcdef") })
	run("AppendStream", func() { buf = Chat.AppendStream(buf[:0], a, "0123456789abcdef", true) })
	run("ReadAnswer", func() { _, _ = Chat.ReadAnswer(a.Body) })
}

// BenchmarkRelay times reading, assembling and relaying one live chunk.
func BenchmarkRelay(b *testing.B) {
	const chunks = 200
	stream := []byte(strings.Repeat(sse(`{"id":"chatcmpl-0123456789abcdef","object":"chat.completion.chunk","created":1800000000,"model":"gpt-6-luna","service_tier":"default",`+
		`"system_fingerprint":"fp_01234","choices":[{"index":0,"delta":{"content":" word"},"logprobs":null,"finish_reason":null}],"usage":null,"obfuscation":"abc"}`), chunks))
	var buf []byte
	for b.Loop() {
		r, assembler := NewEventReader(bytes.NewReader(stream)), Chat.NewAssembler()
		var e Event
		var err error
		for e, err = r.Next(); err == nil; e, err = r.Next() {
			assembler.Add(&e)
			buf = Chat.AppendEvent(buf[:0], e, "", false)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*chunks), "ns/chunk")
}
