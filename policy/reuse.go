package policy

import (
	"slices"
	"strings"
	"time"
	"unicode"
)

// Reuse says for how long a question's answer stays true or useful.
type Reuse uint8

// The kinds of question.
const (
	Lasting  Reuse = iota
	Fleeting       // about today, the latest or the like: it gets FleetingTTL
	Never          // asks for something random, or for the time of day
)

// FleetingTTL is the default life of an answer to a Fleeting question.
const FleetingTTL = 5 * time.Minute

// ReuseOf judges a question in English or Chinese. Of a long one it reads the two ends, where the
// asking is; the middle is pasted material.
func ReuseOf(question []byte) Reuse {
	const end = 240
	if len(question) > 2*end {
		question = slices.Concat(question[:end], []byte{' '}, question[len(question)-end:])
	}
	text := " " + strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return ' '
	}, string(question)) + " "
	has := func(phrases []string) bool {
		return slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(text, p) })
	}
	switch {
	case has(chance) && !has(aboutChance), has(timeOfDay):
		return Never
	case has(present):
		return Fleeting
	}
	return Lasting
}

func phrases(list string) []string { return strings.Split(strings.ReplaceAll(list, "\n", ""), "|") }

// Spaces mark word boundaries.
var (
	chance = phrases(` random| surprise me | flip a coin | toss a coin | coin flip | coin toss | heads or tails |
 roll a d| roll the di| roll two di| roll some di| shuffle th| shuffle my | pick a number | pick a card |
 generate a uuid | generate a guid | a new uuid | generate a password | generate a strong password | generate a secure password |
随机|隨機|随便|隨便|掷骰|擲骰|骰子|抛硬币|拋硬幣|扔硬币|丟硬幣|抽签|抽籤|打乱|打亂|生成一个密码|生成一個密碼`)

	// Questions about chance have lasting answers.
	aboutChance = phrases(` how do | how to | how does | how can | why | explain | probability | what is a random | what are random |
 random forest| random variable| random access | random walk|
什么是|什麼是|如何|怎么|怎麼|为什么|為什麼|概率|機率|随机森林|隨機森林|随机变量|隨機變數|随机梯度|隨機梯度`)

	timeOfDay = phrases(` what time is it | what s the time | what is the time | current time | the time now | the time right now |
现在几点|現在幾點|几点了|幾點了|当前时间|當前時間|现在的时间|現在的時間`)

	present = phrases(` today| tonight | tomorrow| yesterday| now | currently | current | latest | newest | recent| at the moment | so far |
 this morning | this afternoon | this evening | this week| this month | last night | next week| last week|
 what day is it | the date | news | headlines | trending | weather | forecast | live score| stock price| share price| exchange rate|
今天|今日|今晚|明天|明日|昨天|昨日|昨晚|现在|現在|目前|当前|當前|最新|最近|近期|实时|即時|此刻|刚刚|剛剛|本周|本週|这周|這週|下周|下週|本月|这个月|這個月|
新闻|新聞|头条|頭條|热搜|熱搜|天气|天氣|股价|股價|汇率|匯率|行情`)
)
