package wire

import (
	"fmt"
	"slices"
	"strings"
)

// treatment is how a request's field enters its identity. The order is that of
// the canonical encoding, which keeps each treatment's fields together.
type treatment uint8

const (
	keyed treatment = iota
	toolDefinition
	endUser
	unkeyed
)

type member struct {
	key, value value
	treatment  treatment
}

// field describes a known key. Null is accepted for every one.
type field struct {
	treatment treatment
	kinds     string // the first bytes its value may have; "" for any
	bypass    string // why a request that sets it cannot be cached
}

const (
	aString  = `"`
	aBoolean = "tf"
	aNumber  = "-0123456789"
	anArray  = "["
	anObject = "{"
)

// fields holds the known keys of one kind of object. Others are keyed.
type fields map[string]field

var requestFields = fields{
	"model":    {treatment: unkeyed, kinds: aString},
	"messages": {treatment: unkeyed, kinds: anArray},

	"stream":                 {treatment: unkeyed, kinds: aBoolean},
	"stream_options":         {treatment: unkeyed, kinds: anObject},
	"service_tier":           {treatment: unkeyed, kinds: aString},
	"metadata":               {treatment: unkeyed},
	"prompt_cache_options":   {treatment: unkeyed},
	"prompt_cache_retention": {treatment: unkeyed},

	"user":              {treatment: endUser},
	"user_id":           {treatment: endUser},
	"safety_identifier": {treatment: endUser},
	"prompt_cache_key":  {treatment: endUser},

	"tools":     {treatment: toolDefinition, kinds: anArray},
	"functions": {treatment: toolDefinition, kinds: anArray},

	"temperature":           {kinds: aNumber},
	"seed":                  {kinds: aNumber},
	"max_tokens":            {kinds: aNumber},
	"max_completion_tokens": {kinds: aNumber},
	"response_format":       {kinds: anObject},
	"modalities":            {kinds: anArray},

	"store":              {kinds: aBoolean, bypass: "store is true"},
	"audio":              {bypass: audioOutput},
	"web_search_options": {bypass: webSearch},
	"enable_search":      {bypass: webSearch}, // Qwen
	"search_parameters":  {bypass: webSearch}, // xAI
	"plugins":            {bypass: "provider plugins"},
	"data_sources":       {bypass: "provider data sources"},

	// Known only so that they are not accepted in two spellings at once.
	"tool_choice": {}, "parallel_tool_calls": {}, "function_call": {}, "top_p": {}, "n": {}, "stop": {},
	"frequency_penalty": {}, "presence_penalty": {}, "logit_bias": {}, "logprobs": {}, "top_logprobs": {},
	"reasoning_effort": {}, "verbosity": {}, "moderation": {}, "prediction": {}, "cache_salt": {},
}

var (
	messageFields = fields{
		"role":          {kinds: aString},
		"content":       {kinds: aString + anArray},
		"tool_calls":    {kinds: anArray},
		"function_call": {kinds: anObject},
		"audio":         {bypass: audioOutput},
		"tool_call_id":  {}, "name": {}, "refusal": {},
	}
	partFields = fields{
		"type":                    {kinds: aString},
		"text":                    {kinds: aString},
		"prompt_cache_breakpoint": {treatment: unkeyed},
		"image_url":               {}, "input_audio": {}, "file": {}, "refusal": {},
	}
	streamOptionFields = fields{"include_usage": {kinds: aBoolean}}
	typeField          = fields{"type": {kinds: aString}}
)

const (
	audioOutput = "audio output"
	webSearch   = "web search"
)

// check returns what is known of a member, once its spelling and type are right.
func (known fields) check(key, v value) (field, error) {
	name := key.text()
	f, ok := known[string(name)]
	if !ok && slices.ContainsFunc(name, func(c byte) bool { return c-'A' <= 'Z'-'A' || c >= 0x80 }) {
		// Servers written in Go match keys in any case, and the last one wins.
		for other := range known {
			if strings.EqualFold(string(name), other) {
				return f, fmt.Errorf("the key %q differs from %q only by case", name, other)
			}
		}
	}
	if kind := v.kind(); f.kinds != "" && kind != 'n' && strings.IndexByte(f.kinds, kind) < 0 {
		return f, fmt.Errorf("%q has the wrong type", name)
	}
	return f, nil
}

func (known fields) checkAll(object value) error {
	for key, v := range object.members() {
		if _, err := known.check(key, v); err != nil {
			return err
		}
	}
	return nil
}
