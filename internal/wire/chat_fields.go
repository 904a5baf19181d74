package wire

// openAIFields are the bookkeeping that Chat Completions and Responses have in common.
var openAIFields = fields{
	"stream":                 {treatment: unkeyed, kinds: aBoolean},
	"stream_options":         {treatment: unkeyed, kinds: anObject},
	"service_tier":           {treatment: unkeyed, kinds: aString},
	"metadata":               {treatment: unkeyed},
	"prompt_cache_options":   {treatment: unkeyed},
	"prompt_cache_retention": {treatment: unkeyed},

	"user":              {treatment: endUser},
	"safety_identifier": {treatment: endUser},
	"prompt_cache_key":  {treatment: endUser},
}

var requestFields = openAIFields.with(fields{
	"model":    {treatment: unkeyed, kinds: aString},
	"messages": {treatment: unkeyed, kinds: anArray},

	"user_id": {treatment: endUser},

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
})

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
	remoteMedia = "remote media URL; send the data inline to cache it"
	diagnostics = "diagnostics need a real call; leave them out to cache it"
	hostedTool  = "hosted tool; only tools that the caller runs can be cached"
)
