package demo

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	openai "github.com/sashabaranov/go-openai"
	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/internal/wait"
	"github.com/sooner-llm/sooner/router"
)

// reply is the simulated upstream. Like a real one, it takes longer to read a long prompt.
func reply(call sim.Call, large bool) sim.Reply {
	firstToken, perToken, sentences := 300*time.Millisecond, 5*time.Millisecond, 3+rand.IntN(5)
	if large {
		firstToken, perToken, sentences = 700*time.Millisecond, 12*time.Millisecond, 2*sentences
	}
	return sim.Reply{
		Text:       fmt.Sprintf("Answer %d.", call.N) + strings.Repeat(" This sentence is simulated.", sentences),
		FirstToken: about(firstToken + time.Duration(len(call.Body))*40*time.Microsecond), PerToken: about(perToken),
	}
}

func about(d time.Duration) time.Duration {
	return time.Duration(float64(d) * math.Exp(rand.NormFloat64()/6))
}

// common holds a help desk's usual questions, each in several wordings.
var common = [][]string{
	{"How do I reset my password?", "How can I reset my password?", "how do i reset my password, please"},
	{"怎么申请退款？", "请问如何申请退款？", "如何申请退款"},
	{"What is your refund policy?", "What's your refund policy?", "Can you tell me your refund policy?"},
	{"如何修改收货地址？", "怎么修改收货地址？", "请问怎样修改收货地址"},
	{"How do I export my data?", "How can I export my data?", "How do I import my data?"},
	{"会员怎么取消自动续费？", "会员如何取消自动续费？", "会员怎么开通自动续费？"},
}

// rare holds questions that a number makes new.
var rare = []string{
	"Where is order %d?",
	"订单 %d 什么时候发货？",
	"Translate 'room %d' into Spanish.",
	"Design a schema for %d warehouses that keeps stock consistent, and explain the trade-offs.",
	"为 %d 台服务器设计灰度发布方案，并分析各种取舍。",
}

var longDocument = strings.Repeat("This paragraph stands in for a retrieved document. ", 700)

// Bustle sends a help desk's traffic until ctx ends. A real upstream gets none, since that would cost.
func (d *Demo) Bustle(ctx context.Context) {
	var visitors sync.WaitGroup
	defer visitors.Wait()
	for began := time.Now(); d.simulated != nil; {
		perSecond := 6 + 2*math.Sin(time.Since(began).Minutes()*2)
		if !wait.Sleep(ctx, time.Duration(rand.ExpFloat64()/perSecond*float64(time.Second)), nil) {
			return
		}
		visitors.Go(func() { d.visit(ctx) })
	}
}

// visit asks one question. A few come with a long document, which gives the slow tail a cause.
func (d *Demo) visit(ctx context.Context) {
	ctx = router.Trace(ctx)
	options := router.Options{Label: pick([]string{"free", "free", "pro"}), TTL: 2 * time.Minute}
	system, question := "You are a help desk.", pick(pick(common))
	if luck := rand.Float64(); luck < 0.45 {
		question = fmt.Sprintf(pick(rare), 100+rand.IntN(9900))
		if luck < 0.03 {
			system += longDocument
		}
		end := router.StartStep(ctx, "retrieval")
		time.Sleep(about(90 * time.Millisecond))
		end()
	}
	// A failure shows on the dashboard.
	_, _ = d.send(ctx, options, openai.ChatCompletionMessage{Role: "system", Content: system}, openai.ChatCompletionMessage{Role: "user", Content: question})
}

func pick[T any](from []T) T { return from[rand.IntN(len(from))] }
