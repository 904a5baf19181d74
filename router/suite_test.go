package router_test

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

// A row is one kind of fault that caches and routers have, and a test that Sooner does not.
type row struct {
	name   string
	run    func(trial)
	except except
}

// except says why a row cannot apply to an API or a store, by its name.
type except map[string]string

var (
	needsRestart     = except{"memory": "nothing outlives the process"}
	needsOwnStore    = except{"memory": needsRestart["memory"], "valkey": "a node leaves the entries that it has not written to the other nodes"}
	coveredByTheNext = except{"badger": "the next row does the same, with restarts", "valkey": "the next row does the same, with restarts"}
	noRequest        = except{"responses": "no request is made", "messages": "no request is made", "badger": "no store is opened", "valkey": "no store is opened"}
)

var rows = []row{
	// Keys and tenants
	{"whatever can change the answer misses", whateverCanChangeTheAnswerMisses, nil},
	{"another seed misses", anotherSeedMisses, except{"responses": "it has no seed", "messages": "it has no seed"}},
	{"a developer is not the system", aDeveloperIsNotTheSystem, except{"messages": "it has no developer role"}},
	{"the caller's bytes are forwarded", theCallersBytesAreForwarded, nil},
	{"the spelling of JSON does not matter", spellingDoesNotMatter(carryOn), coveredByTheNext},
	{"the spelling of JSON across a restart", spellingDoesNotMatter((*rig).restart), needsRestart},
	{"nothing crosses a tenant", nothingCrossesATenant, nil},
	{"settings can share", settingsCanShare, nil},
	{"a new small model after a reload", aNewSmallModelDropsTheOldAnswers((*rig).reload), nil},
	{"a new small model after a restart", aNewSmallModelDropsTheOldAnswers((*rig).restart), needsRestart},
	{"callers' keys stay with the default upstream", callersKeysStayWithTheDefaultUpstream, nil},
	{"an unreadable body stays with its model's upstream", anUnreadableBodyStaysWithItsModelsUpstream, nil},
	{"the transport goes where requests are addressed", theTransportGoesWhereRequestsAreAddressed, nil},
	{"a key is never lent", aKeyIsNeverLent, nil},
	{"what is never cached", whatIsNeverCached, nil},
	{"a stored response is never shared", aStoredResponseIsNeverShared, except{"chat": "no turn continues from an id", "messages": "no turn continues from an id"}},

	// Wrong hits
	{"rewordings hit", rewordingsHit, nil},
	{"near misses miss", nearMissesMiss, nil},
	{"a tool result goes upstream", aToolResultGoesUpstream, nil},
	{"signed reasoning stays with its question", signedReasoningStaysWithItsQuestion, except{"chat": "its reasoning is not signed"}},
	{"an embedder with one vector is turned off", aConstantEmbedderIsTurnedOff, nil},
	{"the next valid entry is considered", theNextValidEntryIsConsidered, nil},
	{"shadow mode serves nothing", shadowModeServesNothing, nil},
	{"audits measure and tighten", auditsMeasureAndTighten, nil},
	{"the judge links questions", theJudgeLinksQuestionsWithOneAnswer(carryOn), nil},
	{"the judge's links outlive a restart", theJudgeLinksQuestionsWithOneAnswer((*rig).restart), needsRestart},

	// What is stored and replayed
	{"errors are not stored", errorsAreNotStored, nil},
	{"a cut stream is an error", aCutStreamIsAnError, nil},
	{"flawed answers are passed on and not stored", flawedAnswersAreNotStored, nil},
	{"one entry serves both forms", oneEntryServesBothForms, nil},
	{"interleaved calls and unknown fields are intact", answersStayIntact(carryOn), coveredByTheNext},
	{"answers are intact after a restart", answersStayIntact((*rig).restart), needsRestart},
	{"one miss and four hits", oneMissAndFourHits, nil},
	{"cache reads and writes have their own prices", cacheReadsAndWritesHaveTheirOwnPrices, nil},
	{"an unknown price is not zero", anUnknownPriceIsNotZero, nil},
	{"status lines leave a stream readable", statusLinesLeaveAStreamReadable, nil},
	{"fifty streams share one call", fiftyStreamsShareOneCall, nil},
	{"a burst of mixed forms makes one call", aBurstOfMixedFormsMakesOneCall, nil},
	{"the call ends when its last caller leaves", theCallEndsWhenItsLastCallerLeaves, nil},

	// Freshness and capacity
	{"hits never extend a TTL", hitsNeverExtendATTL, nil},
	{"requests can ask for freshness", requestsCanAskForFreshness, nil},
	{"the present gets a short life", thePresentGetsAShortLife, nil},
	{"a tagged request needs a tagged entry", aTaggedRequestNeedsATaggedEntry, nil},
	{"each invalidation drops both layers", eachInvalidationDropsBothLayers(carryOn), coveredByTheNext},
	{"each invalidation holds across restarts", eachInvalidationDropsBothLayers((*rig).restart), needsRestart},
	{"a purge outlives a crash", aPurgeOutlivesACrash, needsRestart},
	{"an answer in flight is covered", anAnswerInFlightIsCovered, nil},
	{"a wrong hit never recurs", aWrongHitNeverRecurs(carryOn), coveredByTheNext},
	{"a wrong hit never recurs after a restart", aWrongHitNeverRecurs((*rig).restart), needsRestart},
	{"churn and expiry give memory back", churnAndExpiryGiveMemoryBack, nil},
	{"reopening smaller trims", reopeningSmallerTrims, needsRestart},
	{"what is trimmed leaves the store", whatIsTrimmedLeavesTheStore, needsOwnStore},
	{"vectors are kept and never mixed", vectorsAreKeptAndNeverMixed, needsRestart},
	{"a new embedder's vectors replace the old", aNewEmbeddersVectorsReplaceTheOld, needsOwnStore},
	{"an embedder that hangs", anEmbedderHangs, nil},
	{"an embedder that cannot be downloaded", anEmbedderCannotBeDownloaded, nil},
	{"a bad setting is named", aBadSettingIsNamed, noRequest},

	// Routing
	{"routes judge the conversation", routesJudgeTheConversation, nil},
	{"a named model is never swapped", aNamedModelIsNeverSwapped, nil},
	{"a tool loop stays with its model", aToolLoopStaysWithItsModel, nil},
	{"what the small model cannot take goes large", whatTheSmallModelCannotTakeGoesLarge, nil},
	{"a fallback is marked and not stored", aFallbackIsMarkedAndNotStored, nil},
	{"a small answer never serves a large question", aSmallAnswerNeverServesALargeQuestion, nil},
	{"a warm prefix keeps the large model", aWarmPrefixKeepsTheLargeModel, nil},
	{"a changing start is pointed out", aChangingStartIsPointedOut, nil},
	{"retries and hedges count against the savings", retriesAndHedgesCountAgainstTheSavings, nil},
	{"explain calls nothing", explainCallsNothingAndChangesNothing, nil},
	{"stale if error", staleIfErrorServesOnlyTheExpired, nil},
	{"guardrails mask and refuse", guardrailsMaskAndRefuse, nil},
}

// TestSuite runs every row against every API and every store.
func TestSuite(t *testing.T) {
	for _, store := range cacheStores {
		t.Run(store.name, func(t *testing.T) {
			keep := store.open(t)
			for _, api := range []*api{chatAPI, responsesAPI, messagesAPI} {
				t.Run(api.name, func(t *testing.T) {
					for _, row := range rows {
						t.Run(row.name, func(t *testing.T) {
							if why := cmp.Or(row.except[store.name], row.except[api.name]); why != "" {
								t.Skip(why)
							}
							row.run(trial{t, api, keep, new(sync.Once)})
						})
					}
				})
			}
		})
	}
}

// A trial is a row's run against one API and one store.
type trial struct {
	*testing.T
	api      *api
	keep     func(*rig) // gives a rig an empty cache of its own in the store
	parallel *sync.Once
}

// chatInMemory is the trial for a test outside the suite. It runs alone.
func chatInMemory(t *testing.T) trial {
	return trial{t, chatAPI, func(*rig) {}, new(sync.Once)}.alone()
}

// alone keeps other rows from running meanwhile, as they otherwise do from its first rig on.
func (t trial) alone() trial {
	t.parallel.Do(func() {})
	return t
}

func (t trial) rig(c router.Config) *rig {
	t.parallel.Do(t.Parallel)
	g := prepareRig(t.T, c)
	g.api = t.api
	t.keep(g)
	g.restart()
	return g
}

func (t trial) routed(c router.Config) *rig { return t.rig(withRoute(c)) }

// bothWays runs a test through the handler and, in memory, through the transport too: the store does
// not know the way in.
func (t trial) bothWays(c router.Config, test func(*rig)) {
	g := t.rig(c)
	if test(g); g.config.DataDir == "" && g.config.Store == nil {
		t.Log("through the transport")
		test(t.rig(c).asTransport())
	}
}

// carryOn stands where other rows restart.
func carryOn(*rig) {}

var memos sync.Map

// remembering is [semantic] with the texts embedded once for all trials, beside question and reworded.
func remembering(t testing.TB, texts ...string) router.Semantic {
	model := semantic(t).Embedder
	load, _ := memos.LoadOrStore(strings.Join(texts, "\n"), sync.OnceValues(func() (*semcache.Memo, error) {
		return semcache.NewMemo(context.Background(), model, append(texts, question, reworded), nil)
	}))
	memo, err := load.(func() (*semcache.Memo, error))()
	if err != nil {
		t.Fatal(err)
	}
	return router.Semantic{Embedder: memo}
}
