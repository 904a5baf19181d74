package semcache_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log"
	"time"

	"github.com/sooner-llm/sooner/semcache"
)

func Example() {
	ctx := context.Background()
	model, err := semcache.Load(ctx, "", nil) // downloads the default model on first use
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()

	type answer struct {
		text    string
		expires time.Time
	}
	cache, err := semcache.New[*answer](ctx, model)
	if err != nil {
		log.Fatal(err)
	}
	scope := sha256.Sum256([]byte("acme support")) // who may share these answers

	now := time.Now()
	fresh := semcache.Options[*answer]{Accept: func(a *answer) bool { return now.Before(a.expires) }}
	ask := func(text string) {
		q, err := cache.Embed(ctx, text)
		if err != nil {
			fmt.Println("miss:", err)
			return
		}
		if r := cache.Lookup(ctx, scope, q, fresh); r.Hit {
			fmt.Println("hit: ", r.Value.text)
			return
		}
		fmt.Println("miss:", text)
		// Accept only hides an expired answer. Call cache.Remove to free it.
		cache.Add(scope, q, &answer{"the answer to " + text, now.Add(time.Hour)})
	}

	ask("How do I lock my card?")
	ask("How can I lock my card?")
	ask("How do I unlock my card?")
	now = now.Add(2 * time.Hour)
	ask("How can I lock my card?")
	// Output:
	// miss: How do I lock my card?
	// hit:  the answer to How do I lock my card?
	// miss: How do I unlock my card?
	// miss: How can I lock my card?
}
