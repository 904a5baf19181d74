package policy

import (
	"slices"
	"strings"
	"testing"
)

const (
	queuePlan        = "Plan: 1. Design the schema. 2. Implement leases and replication. 3. Debug failover under load. Shall I start?"
	queuePlanChinese = "方案如下：先设计表结构，再实现租约和复制，最后排查故障切换的问题。要开始吗？"
)

func TestFollowUpsInherit(t *testing.T) {
	c := classifierFor(t, Routing{})
	for want, replies := range map[Tier][]string{
		Large: {
			"Yes, go ahead", "ok", "Do it.", "Sounds good, thanks. Please continue.", "Why?", "Use Postgres", "Option B",
			"What about Redis?", "Can you explain step 2?", "It still fails", "Now add retries", "What's next?",
			"When do the leases expire?", "Sí, adelante", "👍",
			"好的，开始吧", "继续", "可以", "好，請繼續", "第二步再详细一点", "换成Go", "为什么？",
		},
		Small: {
			easyQuestion, "Thanks!", "Thank you, that was helpful.", "Tell me a joke", "What's 12 * 7?", "Who wrote Emma?",
			"Translate 'good night' into French", "By the way, is it going to rain?", "What time is it in Tokyo?",
			"How do you spell rhythm?", "Do penguins have knees?", "List three fruits.",
			"谢谢", "法国的首都是哪里？", "講個笑話", "把“早上好”翻译成英文", "对了，一周有几天？",
		},
	} {
		for _, reply := range replies {
			for _, previous := range []Tier{"", Large} {
				for _, conv := range []Conversation{dialogue(hardQuestion, queuePlan, reply), dialogue(hardChinese, queuePlanChinese+queuePlan, reply)} {
					conv.Previous = previous
					if got := c.Classify(conv); got.Tier != want || got.Firm {
						t.Errorf("%q after %.10q by %q: got %+v, want %s", reply, conv.Turns[0].Text, previous, got, want)
					}
				}
			}
		}
	}
}

func TestConversations(t *testing.T) {
	user := func(text string) Turn { return Turn{Role: "user", Text: text} }
	call := []Turn{{Role: "assistant", ToolCall: true}, {Role: "tool", Text: hardQuestion}}
	reminded := append(slices.Clone(call), user("<system-reminder>Keep your list of tasks current.</system-reminder>"))
	loop := func(question string, steps []Turn, previous Tier) Conversation {
		return Conversation{Turns: append([]Turn{user(question)}, slices.Repeat(steps, 100)...), Previous: previous}
	}
	boilerplate := strings.Repeat("Analyze each design rigorously, prove it correct and debug every race condition. ", 300)
	passage := strings.Repeat("The canal was designed in 1820 and its effects on trade were analysed for decades. ", 200)
	passageChinese := strings.Repeat("这条运河设计于1820年，后人对它的影响做过很多分析。", 200)
	c := classifierFor(t, Routing{})
	for name, test := range map[string]struct {
		conv Conversation
		want Tier
		firm bool
	}{
		"no turns":                   {Conversation{}, Small, false},
		"a greeting":                 {dialogue("Hi there"), Small, false},
		"then a hard question":       {dialogue("Hi there", "Hello!", hardQuestion), Large, false},
		"hard in Chinese":            {dialogue(hardChinese), Large, false},
		"hard in traditional script": {dialogue("請證明任意兩個連續整數必定互質，並推廣這個結論。"), Large, false},
		"yes after an easy question": {dialogue(easyQuestion, "Lisbon. Want to hear more?", "Yes, go ahead"), Small, false},
		"yes to a plan alone":        {dialogue("Can you help me?", queuePlan, "Yes, go ahead"), Large, false},
		"a chain of follow-ups":      {dialogue(append([]string{hardQuestion}, slices.Repeat([]string{"Done.", "Continue"}, 250)...)...), Large, false},
		"a chain after a new topic":  {dialogue(hardQuestion, queuePlan, easyQuestion, "Lisbon.", "And Spain?"), Small, false},

		"a loop on the small model": {loop(hardQuestion, call, Small), Small, true},
		"a loop on the large model": {loop(easyQuestion, call, Large), Large, true},
		"a forgotten hard loop":     {loop(hardQuestion, call, ""), Large, true},
		"a forgotten easy loop":     {loop(easyQuestion, call, ""), Small, true},
		"a loop with reminders":     {loop(hardQuestion, reminded, ""), Large, true},
		"a question after a loop":   {Conversation{Turns: append(loop(hardQuestion, call, "").Turns, user(easyQuestion)), Previous: Large}, Small, false},

		"a long system prompt":    {Conversation{Turns: []Turn{{Role: "system", Text: boilerplate}, user(easyQuestion)}}, Small, false},
		"a wrapper before":        {dialogue("<system-reminder>" + boilerplate + boilerplate + "</system-reminder>\n" + easyQuestion), Small, false},
		"a wrapper after":         {dialogue("<task>" + easyQuestion + "</task><environment_details>" + boilerplate + "</environment_details>"), Small, false},
		"a wrapped hard question": {dialogue("<context>Hello!</context>" + hardQuestion), Large, false},
		"a passage, easy":         {dialogue(passage + "\n\nWhen was the canal built?"), Small, false},
		"a passage after, easy":   {dialogue("When was the canal built?\n\n" + passage), Small, false},
		"a passage, hard":         {dialogue(passage + "\n\n" + hardQuestion), Large, false},
		"a Chinese passage, easy": {dialogue(passageChinese + "\n\n运河是哪一年修的？"), Small, false},
		"a Chinese passage, hard": {dialogue(passageChinese + "\n\n" + hardChinese), Large, false},
		"a hard text, translated": {dialogue("Translate into German: " + hardQuestion), Small, false},
	} {
		if got := c.Classify(test.conv); got.Tier != test.want || got.Firm != test.firm {
			t.Errorf("%s: got %+v, want %s", name, got, test.want)
		}
	}
}

// Cue words are known by their first six letters, which "convert" shares with "converge".
func TestAConversionIsNoProof(t *testing.T) {
	c, err := NewClassifier(Routing{})
	if err != nil {
		t.Fatal(err)
	}
	for _, q := range []string{"Convert 2174 miles to kilometres.", "Convert 60 mph to km/h", "convert 500 euros to dollars"} {
		if got := c.Classify(Conversation{Turns: []Turn{{Role: "user", Text: q}}}); got.Tier != Small {
			t.Errorf("%s: %+v", q, got)
		}
	}
}
