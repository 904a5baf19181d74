package main

import (
	"slices"
	"strings"
	"unicode"

	"github.com/cespare/xxhash/v2"
)

// frames are sets of ways to ask the same thing about what stands for the star. Reframing the
// examples teaches that a changed word matters as much in a new frame as in the old one.
var frames = [][]string{
	{"how do i *", "How can I *?", "how to *", "What's the way to *?", "What are the steps to *?", "I want to *. How do I do that?",
		"Can you tell me how to *?", "I need to *, how?", "Show me how to *", "What's the best way to *?", "Please explain how to *.",
		"What do I need to do to *?", "I'd like to know how I can *", "Is there a way to *?", "Where can I *?", "I need help to *"},
	{"can i *", "Is it possible to *?", "Am I able to *?", "Is it OK to *?", "Am I allowed to *?", "I'd like to know if I can *", "Could I *?"},
	{"should i *", "Is it a good idea to *?", "Would you advise me to *?", "Do you think I should *?"},
	{"what is *", "What's *?", "Tell me what * is", "Can you tell me *?", "Do you know what * is?", "I'd like to know *.", "*?"},
	{"what are *", "List *.", "Tell me *", "Can you give me *?", "I want to know *", "Which are *?"},
	{"what causes *", "What is the cause of *?", "Why does * happen?", "What's the reason for *?", "What leads to *?"},
	{"why *", "Can you explain why *?", "Any idea why *?", "I don't understand why *", "For what reason *?"},
	{"how much is *", "What does * cost?", "What's the price of *?", "How much does * cost?"},
	{"write *", "Can you write *?", "Please draft *.", "I need *", "Give me *.", "Help me write *"},
	{"who *", "Do you know who *?", "Tell me who *.", "Which person *?"},
	{"怎么*", "如何*？", "怎样*", "请问怎么*？", "*的方法", "我想*，应该怎么做？", "要怎样才能*？", "*的步骤是什么", "有什么办法可以*", "在哪里可以*"},
	{"怎麼*", "如何*？", "請問要怎麼*？", "*的方法", "我想*，該怎麼做？"},
	{"*怎么办", "*该怎么处理？", "*要如何解决", "如果*，我该怎么做？", "*咋办啊"},
	{"*怎麼辦", "*該怎麼處理？", "*要如何解決"},
	{"什么是*", "*是什么？", "解释一下*", "请介绍一下什么是*", "*指的是什么"},
	{"为什么*", "*是什么原因？", "*是怎么回事", "为啥*呢", "*的原因是什么"},
	{"*多少钱", "*的价格是多少？", "请问*要多少钱", "*的费用"},
	{"*是多少", "请告诉我*", "你知道*是多少吗？", "*有多少"},
	{"*有哪些", "*都有什么？", "请列出*", "我想知道*有哪些"},
}

// reframed returns a class's wordings and one or two more: the first of them that fits a frame, in
// another frame of the same set, or failing that with a slip of the keyboard.
func reframed(class []string) []string {
	if topical := topicFirst(class[0]); topical != "" {
		class = append(slices.Clip(class), topical)
	}
	for _, wording := range class {
		bare := strings.TrimRight(wording, "?.？。")
		if strings.ContainsAny(bare, "?.,？。，") {
			continue
		}
		for _, set := range frames {
			for _, frame := range set[:3] { // the later frames are too loose to recognise
				if core, ok := inside(bare, strings.TrimRight(frame, "?.？。")); ok {
					next := set[1+xxhash.Sum64String(wording)%uint64(len(set)-1)]
					return append(class, strings.Replace(next, "*", core, 1))
				}
			}
		}
	}
	if slip := mistyped(class[0]); slip != "" {
		return append(class, slip)
	}
	return class
}

// topicFirst turns 怎么重置路由器 into 路由器怎么重置, taking the verb to have two characters. It
// returns "" for any other shape.
func topicFirst(text string) string {
	runes := []rune(strings.TrimRight(text, "？"))
	if len(runes) < 6 || len(runes) > 10 || !slices.Contains([]string{"怎么", "如何", "怎样", "怎麼"}, string(runes[:2])) ||
		strings.ContainsAny(string(runes[2:4]), "把给在用让从給讓從") || strings.ContainsFunc(string(runes), func(r rune) bool { return !unicode.Is(unicode.Han, r) }) {
		return ""
	}
	return string(runes[4:]) + string(runes[:4])
}

// inside returns what stands for the star if text fits the frame.
func inside(text, frame string) (core string, ok bool) {
	head, tail, _ := strings.Cut(frame, "*")
	if len(text) <= len(head)+len(tail) || !strings.EqualFold(text[:len(head)], head) {
		return "", false
	}
	return strings.CutSuffix(text[len(head):], tail)
}

// mistyped swaps or drops a letter in a long word of some texts, and returns "" for the rest.
func mistyped(text string) string {
	hash := xxhash.Sum64String(text)
	words := strings.Fields(text)
	i := int(hash / 8 % uint64(len(words)))
	w := words[i]
	if hash%2 != 0 || len(w) < 6 || strings.Trim(w, "abcdefghijklmnopqrstuvwxyz") != "" {
		return ""
	}
	if words[i] = w[:3] + w[4:]; hash%4 == 0 {
		words[i] = w[:2] + w[3:4] + w[2:3] + w[4:]
	}
	return strings.Join(words, " ")
}
