package verify

import (
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
)

// A language is what a question is written in, as far as its script and its commonest words tell.
// A multilingual embedder puts translations side by side, but an answer in another language is wrong.
type language struct {
	script  string
	variety string // empty when the text does not tell
}

func (l language) String() string {
	if l.variety != "" {
		return l.variety
	}
	return l.script
}

const (
	latin   = "Latin script"
	chinese = "Chinese"
	english = "English"
)

// commonWords tell apart the languages that share a script. On a tie the earlier one wins.
var commonWords = []struct{ language, words string }{
	{english, "the a an is are was were be do does did i you my your me it this that what whats how why when where who which can could should would will to of in on for with from and or not have has please about there tell need want get many much at by if"},
	{"Spanish", "el la los las un una es son está de del en que qué cómo como cuál cuánto cuántos dónde cuándo quién por para con mi mis puedo y se no hay al a me hola gracias"}, //nolint:misspell // It is Spanish.
	{"French", "le la les un une est sont de des du en que quel quelle quels comment pourquoi où combien qui pour avec mon ma mes je vous et ne pas ce dans à bonjour merci"},
	{"German", "der die das den dem ein eine einen ist sind wie was warum wo wann wer ich mein meine meinen kann und nicht mit für von zu in im auf man es viel hallo danke"},
	{"Portuguese", "o os a as um uma é são de do da em no na que qual como quanto onde quando quem por para com meu minha posso eu você e não olá obrigado"},
	{"Italian", "il lo la le gli un una è sono di del della in che qual come cosa quanto dove quando chi perché per con mio mia posso e non si ciao grazie"},
	{"Dutch", "de het een is zijn hoe wat waarom waar wanneer wie ik mijn kan en niet met voor van in op je"},
	{"Swedish", "är hur vad varför jag mitt min kan och inte med för av att det ett en"},
	{"Polish", "jak co czy jest są się nie na w z do dlaczego gdzie kiedy ile mogę moje jaka jaki"},
	{"Turkish", "bir ne nasıl nedir neden nerede için ve bu mi mı ile kaç neresi"},
	{"Indonesian", "apa bagaimana cara yang dan di ke dari saya untuk tidak ini itu berapa adalah"},
	{"Vietnamese", "là gì của tôi làm thế nào không có và để cho bao nhiêu"},
	{"Russian", "как что это почему где когда сколько какая какой мой и в не на я"},
	{"Ukrainian", "як що це чому де коли скільки яка який мій і в не на я"},
}

// speakers maps a common word to the indexes of its languages in commonWords.
var speakers = sync.OnceValue(func() map[string][]int {
	index := map[string][]int{}
	for i, l := range commonWords {
		for w := range strings.FieldsSeq(l.words) {
			index[w] = append(index[w], i)
		}
	}
	return index
})

// hanLeaning is positive for a character that only simplified Chinese uses and negative for one
// that only traditional Chinese uses, going by the two national character sets.
var hanLeaning = sync.OnceValue(func() map[rune]int {
	leaning := map[rune]int{}
	mark := func(e encoding.Encoding, firstRow, lastRow, firstCell, sign int) {
		var codes []byte
		for row := firstRow; row <= lastRow; row++ {
			for cell := firstCell; cell <= 0xfe; cell++ {
				if cell < 0x7f || cell > 0xa0 {
					codes = append(codes, byte(row), byte(cell))
				}
			}
		}
		text, _ := e.NewDecoder().Bytes(codes) // these decoders replace what they cannot read
		for _, r := range string(text) {
			leaning[r] += sign
		}
	}
	mark(simplifiedchinese.GBK, 0xb0, 0xf7, 0xa1, 1)    // GB 2312
	mark(traditionalchinese.Big5, 0xa4, 0xc6, 0x40, -1) // the frequent characters of Big5
	return leaning
})

var otherScripts = []string{"Cyrillic", "Arabic", "Hangul", "Greek", "Hebrew", "Devanagari", "Thai", "Bengali", "Tamil"}

func languageOf(text string, words []word) language {
	var han, kana, latinWords, otherWords, leaning int
	var other rune
	votes := make([]int, len(commonWords))
	for _, w := range words {
		r, _ := utf8.DecodeRuneInString(text[w.start:])
		switch r = narrow(r); {
		case !unicode.IsLetter(r):
		case r < 0x250 || unicode.Is(unicode.Latin, r):
			latinWords++
		case unicode.Is(unicode.Han, r):
			han++
			leaning += hanLeaning()[r]
		case unicode.In(r, unicode.Hiragana, unicode.Katakana):
			kana++
		default:
			otherWords, other = otherWords+1, r
		}
		for _, i := range speakers()[w.text] {
			votes[i]++
		}
	}
	variety, most := "", 0
	for i, n := range votes {
		if n > most {
			variety, most = commonWords[i].language, n
		}
	}
	// Chinese and Japanese questions are full of Latin terms, but have few English function words.
	switch cjk := han + kana; {
	case cjk > 2*most && cjk >= otherWords && kana*5 > han:
		return language{script: "Japanese"}
	case cjk > 2*most && cjk >= otherWords:
		return language{chinese, [...]string{"traditional Chinese", "", "simplified Chinese"}[max(-1, min(1, leaning))+1]}
	case otherWords*2 > latinWords:
		for _, name := range otherScripts {
			if unicode.Is(unicode.Scripts[name], other) {
				return language{name + " script", variety}
			}
		}
		return language{script: "another script"}
	}
	return language{latin, variety}
}

func differentLanguages(p *pair) string {
	a, b := p.asked.language, p.stored.language
	switch {
	case a.script != b.script, a.variety != b.variety && a.variety != "" && b.variety != "":
		return differ("languages differ", a.String(), b.String())
	case a.script != chinese && (a.variety == "" || b.variety == "") && len(p.runs) == 0:
		return "no word in common, and the language is unclear"
	}
	return ""
}
