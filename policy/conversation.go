package policy

// Turn is one message of a conversation.
type Turn struct {
	Role     string // "system", "user", "assistant" or "tool"
	Text     string
	ToolCall bool // an assistant turn that calls tools
}

// Conversation is what the classifier judges.
type Conversation struct {
	Turns    []Turn
	Vector   []float32 // embedding of the last user text, or nil
	Embedder string    // the ID of the weights that made Vector
	Previous Tier      // the tier that wrote the last assistant turn, or "" if unknown
}
