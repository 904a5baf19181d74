package policy

import (
	"slices"

	"github.com/sooner-llm/sooner/internal/complexity"
)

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

// Looking back stops at either limit, so that a long conversation takes no longer to classify.
const (
	lookBackTurns = 12
	lookBackBytes = 2 << 10
)

// Classify chooses a tier. It has no side effects.
func (c *Classifier) Classify(conv Conversation) Choice {
	past := history{turns: conv.Turns}
	question, ok := past.next()
	if !ok {
		question = complexity.Read("")
	}
	var embedding complexity.Embedding
	if past.read == 1 {
		embedding = complexity.Embedding{Embedder: conv.Embedder, Vector: conv.Vector}
	}
	inLoop := callsTools(conv.Turns[len(past.turns):])

	choice := c.judge(question, embedding)
	if !choice.Firm && choice.Tier == Small {
		choice = c.inherit(choice, question, &past, conv.Previous)
	}
	if inLoop {
		if conv.Previous == Small || conv.Previous == Large {
			choice.Tier = conv.Previous
		}
		choice.Reason, choice.Firm = "tool loop", true
	}
	return choice
}

// inherit raises the choice for a follow-up to that for the question which it follows.
func (c *Classifier) inherit(own Choice, question *complexity.Question, past *history, previous Tier) Choice {
	link := question.Link()
	if link == complexity.Apart {
		return own
	}
	raised := func(score float64, reason string) Choice {
		return Choice{Tier: Large, Score: max(own.Score, score), Reason: reason}
	}
	answer := past.lastAnswer()
	if link == complexity.Unsure && (answer == "" || !question.Continues(complexity.Read(answer))) {
		return own
	}
	for {
		earlier, ok := past.next()
		if !ok {
			break
		}
		choice := c.judge(earlier, complexity.Embedding{})
		if choice.Tier == Large {
			return raised(choice.Score, "follows a hard question")
		}
		if own.Score = max(own.Score, choice.Score); earlier.Link() < complexity.Follows {
			break
		}
	}
	if previous == Large && answer != "" {
		return raised(c.bar, "follows the large model's answer")
	}
	if link == complexity.Assents && complexity.Read(answer).ProposesWork() {
		return raised(c.bar, "follows a hard plan")
	}
	return own
}

func callsTools(turns []Turn) bool {
	for i := len(turns) - 1; i >= 0; i-- {
		if turns[i].Role == "tool" || turns[i].Role == "assistant" {
			return turns[i].Role == "tool" || turns[i].ToolCall
		}
	}
	return false
}

// history walks back through the user's turns.
type history struct {
	turns []Turn // those before the last question returned
	read  int    // user turns
	bytes int    // of their questions
}

// next skips the turns that hold only wrappers, which agents add between tool calls. The last turn
// that it may read is the conversation's first, which set the task.
func (h *history) next() (*complexity.Question, bool) {
	for len(h.turns) > 0 {
		if h.read >= lookBackTurns || h.read > 1 && h.bytes > lookBackBytes {
			h.turns = h.turns[:1+slices.IndexFunc(h.turns, func(t Turn) bool { return t.Role == "user" })]
			if len(h.turns) == 0 {
				break
			}
		}
		turn := h.turns[len(h.turns)-1]
		if h.turns = h.turns[:len(h.turns)-1]; turn.Role == "user" {
			h.read++
			if q := complexity.Read(turn.Text); q.Text != "" {
				h.bytes += len(q.Text)
				return q, true
			}
		}
	}
	return nil, false
}

func (h *history) lastAnswer() string {
	for i := len(h.turns) - 1; i >= 0; i-- {
		if h.turns[i].Role == "assistant" && h.turns[i].Text != "" {
			return h.turns[i].Text
		}
	}
	return ""
}
