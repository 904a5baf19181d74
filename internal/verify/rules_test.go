package verify

import (
	"strings"
	"testing"
)

const passage = "The tenant shall keep the garden tidy, pay the water bill when it falls due, and let the " +
	"landlord inspect the flat once notice has been given in writing by post or by hand. "

const chinesePassage = "旧手机的屏幕摔碎了，触摸也只有部分区域还有反应，里面存着很多孩子小时候的照片，"

func TestRulesRefuse(t *testing.T) {
	for _, c := range []struct{ stored, asked, reason string }{
		{"15% of 80", "15% of 90", "numbers differ: 80, 90"},
		{"a table for twenty-one", "a table for twenty", "numbers differ: twenty-one, twenty"},
		{"三百二十块能买什么", "三百零二块能买什么", "numbers differ: 三百二十, 三百零二"},
		{"十个人怎么分组", "十一个人怎么分组", "numbers differ: 十, 十一"},
		{"煮两分钟够吗", "煮二十分钟够吗", "numbers differ: 两, 二十"},
		{"what's new in python 3.10", "what's new in python 3.1", "numbers differ: 3.10, 3.1"},
		{"rent for a flat", "rent for a flat with 3 rooms", "numbers differ: (none), 3"},
		{"take 4 from 9", "take 9 from 4", "numbers are in another order: 4, 9"},
		{"7 miles in km", "7 km in miles", "units differ: miles, km"},
		{"price per ounce of saffron", "price per gram of saffron", "units differ: ounce, gram"},
		{"what is 6+7", "what is 6*7", "operators differ: +, *"},
		{"cube root of -27", "cube root of 27", "operators differ: -, (none)"},
		{"what is (1+2)*3", "what is 1+2*3", "supplied text differs"},
		{"what is 6!", "what is 6", "symbols differ: !, (none)"},
		{"what does 🙂 mean", "what does 🙃 mean", "symbols differ"},
		{"sort a list in c++", "sort a list in c#", "identifiers differ: c++, c#"},
		{"what does tar -x do", "what does tar -c do", "identifiers differ: -x, -c"},
		{"foods rich in vitamin d", "foods rich in vitamin k", "identifiers differ: d, k"},
		{"wives of henry vii", "wives of henry viii", "identifiers differ: vii, viii"},
		{"wake me at 7 am", "wake me at 7 pm", "dates or times differ: (none), pm"},
		{"the first tram of the day", "the last tram of the day", "numbers differ: first, (none)"},
		{"use of os.getcwd", "use of os.getenv", "identifiers differ: os.getcwd, os.getenv"},
		{"where is parcel ab17", "where is parcel ac17", "identifiers differ: ab, ac"},
		{"is the pool open on tuesdays", "is the pool open on thursdays", "dates or times differ: tuesdays, thursdays"},
		{"禮拜二有課嗎", "禮拜四有課嗎", "dates or times differ: 禮拜二, 禮拜四"},
		{"who founded the guild", "when was the guild founded", "they ask for different things: who, when"},
		{"plants that need sun", "plants that don't need sun", "negation differs: (none), don't"},
		{"这种蘑菇能吃", "这种蘑菇不能吃", "negation differs: (none), 不"},
		{"soup with leek but not garlic", "soup with garlic but not leek", "different things are negated"},
		{"Lock my card", "unlock my card", "opposites: Lock, unlock"},
		{"how to encode a url", "how to decode a url", "opposites: encode, decode"},
		{"stretch before running", "stretch after running", "opposites: before, after"},
		{"怎么开启夜间模式", "怎么关闭夜间模式", "opposites: 开启, 关闭"},
		{`is "their going" right`, `is "there going" right`, "supplied text differs: their going, there going"},
		{"Tidy this up: we was late", "Tidy this up: we were late", "supplied text differs: was late, were late"},
		{"why does xs[i] panic", "why does i[xs] panic", "supplied text differs"},
		{"translate he is tired into dutch", "translate she is tired into dutch", "supplied text differs: he, she"},
		{"Write to Marta about the leak", "Write to Martin about the leak", "names differ: Marta, Martin"},
		{"ferry from oslo to kiel", "ferry to oslo from kiel", "direction differs"},
		{"can a heron eat a pike", "can a pike eat a heron", "word order differs: heron, pike"},
		{"成都到西安的火车", "西安到成都的火车", "word order differs: 成都, 西安"},
		{"what is a boat house", "what is a house boat", "word order differs: boat, house"},
		{"who is the mayor", "who was the mayor", "tenses differ: is, was"},
		{"what hunts owls", "what do owls hunt", "roles differ around: hunts"},
		{"狐狸吃什么", "什么吃狐狸", "roles differ around: 吃"},
		{"這首歌是誰唱的", "這首歌是唱給誰的", "roles differ around: 唱"},
		{"what is tar", "what's in tar", "words differ: (none), in"},
		{"what is tar", "what is tar for", "words differ: (none), for"},
		{"what does a vet do", "what does a vet need", "words differ: do, need"},
		{"can I pay with a voucher", "can I pay for a voucher", "words differ: with, for"},
		{"translate by the way into dutch", "translate many thanks into dutch", "supplied text differs"},
		{"I owe my aunt money", "my aunt owes me money", "word order differs"},
		{"when is my birthday", "when is your birthday", "people differ: my, your"},
		{"你住在哪", "他住在哪", "people differ: 你, 他"},
		{"how do I write a sonnet", "write a sonnet", "one asks how"},
		{"is the boiler serviced", "get the boiler serviced", "one asks whether"},
		{"when can I check in", "when can I check out", "words differ: in, out"},
		{"how do I boil an egg", "¿cómo se hierve un huevo?", "languages differ: English, Spanish"},
		{"how do I boil an egg", "怎么煮鸡蛋", "languages differ: English, simplified Chinese"},
		{"怎么煮鸡蛋", "怎麼煮雞蛋", "languages differ: simplified Chinese, traditional Chinese"},
		{"egg recipes", "ricette uova", "no word in common"},
		{passage + "Who pays for repairs?", passage + "Who pays for heating?", "a long text was edited: repairs, heating"},
		{passage + "Can I sublet?", passage + "Must I sublet?", "a long text was edited: Can, Must"},
		{passage + "How can he leave?", passage + "How should he leave?", "a long text was edited: can, should"},
		{
			"What is the usual charge for cash withdrawals from a machine abroad with my debit card, and how can I see it in the app?",
			"What is the daily limit for cash withdrawals from a machine abroad with my debit card, and how can I raise it in the app?",
			"words differ: usual charge, daily limit",
		},
		{
			"What is the daily limit for cash withdrawals from a machine abroad with my debit card?",
			"When abroad, what daily charge is there on debit card cash withdrawal at machines?",
			"words differ: limit, ",
		},
		{"Is there a fee for sending money abroad with the app?", "Is there a fee for spending money abroad with the app?", "words differ: sending, spending"},
		{"Explain the steps of meditation for a beginner with a busy job", "Explain the types of meditation for a beginner with a busy job", "words differ: steps, types"},
		{"How do I move the photos from my old phone to a laptop?", "How do I automatically move the photos from my old phone to a laptop?", "words differ: (none), automatically"},
		{"My visa runs out soon, so where do I apply for a new one?", "My visa runs out soon, so when do I apply for a new one?", "words differ: where, when"},
		{"Can I bring a bicycle on the night train to the coast?", "Must I bring a bicycle on the night train to the coast?", "words differ: Can, Must"},
		{"When do owls nest, and how long for?", "Where do owls nest, and how long for?", "they ask for different things: when, where"},
		{"房东一直不退押金，去法院之前应该先准备哪些证据？", "房东一直不退押金，去法院之前应该先提交哪些证据？", "words differ: 准备, 提交"},
		{"境外取现金的限额是多少，怎么可以在手机银行里调整？", "境外取现金的限额是多少，为什么可以在手机银行里调整？", "words differ: 怎么, 为什么"},
		{strings.Repeat("go ", maxWords+1), "go", "too long to compare"},
	} {
		stored, asked := Read(c.stored), Read(c.asked)
		if got := Conflict(asked, stored); !strings.HasPrefix(got, c.reason) {
			t.Errorf("%q, then %q: got %q, want %q", c.stored, c.asked, got, c.reason)
		}
		if Conflict(stored, asked) == "" {
			t.Errorf("%q, then %q: no objection", c.asked, c.stored)
		}
	}
}

func TestRulesLetRewordingsThrough(t *testing.T) {
	for _, c := range [][2]string{
		{"what is 15% of 1,200?", "What's fifteen percent of twelve hundred"},
		{"两万五千元的利息", "25000元的利息是多少"},
		{"一百零五的平方根", "１０５的平方根是多少？"},
		{"what is 6 x 7", "what is 6*7"},
		{"what is 6+7", "what is six plus seven"},
		{"which one is the 2nd planet", "what is the second planet"},
		{"9 kg in pounds", "how many lbs is nine kilograms"},
		{"I can't sign in", "I am unable to sign in"},
		{"the upload didn't work", "the upload failed"},
		{"这个能不能退", "这个可以退吗"},
		{"这个可不可以退", "这个可以退吗"},
		{"frogs and toads, what is the difference", "difference between toads and frogs"},
		{"ferry from oslo to kiel", "ferry to kiel from oslo"},
		{"how do you wax your skis", "how do I wax my skis"},
		{"my kettle won't boil", "why won't my kettle boil"},
		{"谁发明了风筝", "风筝是谁发明的"},
		{"什么水果含铁", "含铁的水果是什么"},
		{"what does a vet do", "what is the job of a vet"},
		{"what are the symptoms of flu", "what symptoms does flu have"},
		{"what's in tar", "what is in tar, please"},
		{"can I pay with a card", "can I pay by card"},
		{"密码怎么修改", "怎么修改密码"},
		{"what's my dog's age in human years", "what is my dog's age in human years"},
		{`what does "ennui" mean`, "meaning of ennui"},
		{"Tidy this up: we was late", "Please polish this:\nwe was late"},
		{"translate good luck into dutch", "how do you say good luck in Dutch?"},
		{"time zone of NYC", "time zone of New York City"},
		{"Python 怎么读取 CSV 文件", "如何用python读取csv文件"},
		{passage + "Who pays for repairs?", passage + "who pays for the repairs, please"},
		{passage + "How do I give notice?", passage + "How can I give notice?"},
		{passage + "Where should we send it?", passage + "Where to send it?"},
		{chinesePassage + "怎么备份？", chinesePassage + "应该如何备份？"},
		{"How do I delete the photos on my old phone before I sell it?", "How can I erase the pictures on my old mobile before I sell it?"},
		{"How do I move the photos from my old phone to a laptop?", "What's the way to move the photos from my old phone to a laptop?"},
	} {
		a, b := Read(c[0]), Read(c[1])
		if got := Conflict(a, b) + Conflict(b, a); got != "" {
			t.Errorf("%q and %q: %s", c[0], c[1], got)
		}
	}
}
