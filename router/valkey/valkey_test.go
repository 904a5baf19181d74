package valkey

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/testenv"
	"github.com/sooner-llm/sooner/internal/valkeytest"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

type node struct {
	*router.Router
	t *testing.T
}

// start starts a router that calls no upstream. A tweak may change its store.
func start(t *testing.T, url string, tweaks ...func(*store)) node {
	t.Helper()
	s, err := parse(url)
	testenv.Must(t, err)
	for _, tweak := range tweaks {
		tweak(s)
	}
	r, err := router.New(router.Config{
		Store: s, MaxLag: time.Minute, Upstream: "http://provider.invalid/v1",
		Semantic: router.Semantic{Strictness: semcache.Off}, Logger: slog.New(slog.DiscardHandler),
	})
	testenv.Must(t, err)
	t.Cleanup(func() { r.Close() })
	return node{r, t}
}

func (n node) current() node {
	n.t.Helper()
	testenv.Eventually(n.t, "the store", func() bool { return n.InvalidateTag("none") == nil })
	return n
}

func query(i int) router.Query {
	return router.Query{Scope: "all", Question: fmt.Sprint("Question ", i), Options: router.Options{Tags: []string{fmt.Sprint("tag-", i)}}}
}

func (n node) keep(i int) {
	n.t.Helper()
	if refusal, err := n.Store(n.t.Context(), query(i), "Yes.", ""); refusal != "" || err != nil {
		n.t.Fatal(refusal, err)
	}
}

func (n node) has(i int) bool {
	answer, _, _, err := n.Lookup(n.t.Context(), query(i))
	testenv.Must(n.t, err)
	return answer == "Yes."
}

func (n node) awaitEntries(want int) {
	n.t.Helper()
	testenv.Eventually(n.t, fmt.Sprint(want, " entries"), func() bool { return n.Sweep() == want })
}

// share has entries reach a node that follows and one that starts later, and then an invalidation.
func share(t *testing.T, url string) (a, b node) {
	t.Helper()
	a, b = start(t, url).current(), start(t, url).current()
	for i := range 200 {
		a.keep(i)
	}
	b.awaitEntries(200)
	late := start(t, url)
	late.awaitEntries(200)
	testenv.Must(t, b.InvalidateTag("tag-7"))
	late.awaitEntries(199)
	if late.has(7) || !late.has(8) || a.Health() != nil {
		t.Errorf("has the purged entry: %v; another: %v; health: %v", late.has(7), late.has(8), a.Health())
	}
	return a, b
}

func (n node) awaitTrouble(part string) {
	n.t.Helper()
	testenv.Eventually(n.t, "a complaint of "+part, func() bool { return strings.Contains(fmt.Sprint(n.Health()), part) })
	if text := n.Health().Error(); strings.Contains(text, "s3cr") {
		n.t.Errorf("the password is in %q", text)
	}
}

func TestBadURLsAreRefusedWithoutTheirPassword(t *testing.T) {
	for url, want := range map[string]string{
		"localhost:6379":                        "want a URL",
		"http://:s3cret@localhost":              "want a URL",
		"redis://:s3cr#et@localhost":            "percent-encoded",
		"redis://u:12/s3cret@localhost":         "percent-encoded",
		"redis://u:12?s3cret@localhost":         "percent-encoded",
		"redis://:s3cret@localhost/zero":        "database number",
		"redis://:s3cret@localhost?prefx=a":     `no parameter "prefx"`,
		"redis://localhost?prefix=a*":           "prefix takes",
		"redis://localhost?durable=maybe":       "true or false",
		"redis://localhost?ca=ca.pem":           "need TLS",
		"redis://localhost?skip_verify=true":    "need TLS",
		"rediss://localhost?ca=missing.pem":     "missing.pem",
		"rediss://localhost?ca=valkey.go":       "no PEM certificate",
		"rediss://localhost?cert=sync.lua":      "cert and key",
		"redis://localhost?dial_timeout=little": "dial timeout",
	} {
		if _, err := Open(url); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cr") {
			t.Errorf("%s: got %v, want %q", url, err, want)
		}
	}
}

func FuzzOpen(f *testing.F) {
	f.Add("user", "/0?prefix=a&addr=b:1")
	f.Add("", "#?/@")
	f.Fuzz(func(t *testing.T, before, after string) {
		if strings.Contains(before+after, "s3cret") || strings.Contains(before+after, "ca=") || strings.Contains(before+after, "cert=") || strings.Contains(before+after, "key=") {
			t.Skip() // those would read files
		}
		if _, err := Open("rediss://" + before + ":s3cret@host" + after); err != nil && strings.Contains(err.Error(), "s3cret") {
			t.Error(err)
		}
	})
}

func TestAPassword(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t, "--requirepass", "s3cr/et")
	share(t, "redis://:s3cr%2Fet@"+server.Addr+"/3")
	start(t, "redis://s3cr%2Fet@"+server.Addr).current()
	start(t, "redis://:s3cret@"+server.Addr).awaitTrouble("WRONGPASS")
	start(t, server.URL()).awaitTrouble("NOAUTH")
}

func TestTheLeastRightsThatTheManualNames(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../docs/fleet.md")
	testenv.Must(t, err)
	_, rule, _ := strings.Cut(string(manual), "ACL SETUSER")
	rule, _, _ = strings.Cut(rule, "\n")
	server := valkeytest.Start(t)
	server.Do(strings.Fields("ACL SETUSER" + rule)...)
	share(t, "valkey://sooner:PASSWORD@"+server.Addr)
	server.Do("ACL", "SETUSER", "sooner", "-info")
	start(t, "valkey://sooner:PASSWORD@"+server.Addr).awaitTrouble("durable")
}

func TestTLSWithAClientCertificate(t *testing.T) {
	t.Parallel()
	public, private, _ := ed25519.GenerateKey(nil)
	self := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	cert, err := x509.CreateCertificate(rand.Reader, self, self, public, private)
	testenv.Must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	testenv.Must(t, err)
	dir := t.TempDir()
	certFile, keyFile := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	testenv.Must(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	testenv.Must(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))

	port := valkeytest.FreePort(t)
	valkeytest.Start(t, "--tls-port", port, "--tls-cert-file", certFile, "--tls-key-file", keyFile, "--tls-ca-cert-file", certFile)
	url := "valkeys://127.0.0.1:" + port + "?cert=" + certFile + "&key=" + keyFile
	share(t, url+"&ca="+certFile)
	start(t, url).awaitTrouble("unknown authority")
}

func TestAUnixSocket(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "vk") // the path of t.TempDir is too long for a socket
	testenv.Must(t, err)
	defer os.RemoveAll(dir)
	valkeytest.Start(t, "--unixsocket", dir+"/s")
	share(t, "unix://"+dir+"/s?db=2")
}

func TestAClusterAndItsFailover(t *testing.T) {
	t.Parallel()
	var servers []*valkeytest.Server
	var buses []string
	for i := range 4 {
		buses = append(buses, valkeytest.FreePort(t))
		servers = append(servers, valkeytest.Start(t, "--cluster-enabled", "yes", "--cluster-port", buses[i], "--repl-diskless-sync-delay", "0"))
		servers[i].Do("CLUSTER", "SET-CONFIG-EPOCH", fmt.Sprint(i+1))
		if i < 3 {
			servers[i].Do("CLUSTER", "ADDSLOTSRANGE", fmt.Sprint(i*16384/3), fmt.Sprint((i+1)*16384/3-1))
		}
	}
	for i, s := range servers {
		for _, other := range servers[:i] {
			other.Do("CLUSTER", "MEET", "127.0.0.1", strings.TrimPrefix(s.Addr, "127.0.0.1:"), buses[i])
		}
	}
	text := func(s *valkeytest.Server, words ...string) string {
		reply, _ := s.Do(words...).ToString()
		return reply
	}
	for _, s := range servers {
		testenv.Eventually(t, "the cluster", func() bool { return strings.Contains(text(s, "CLUSTER", "INFO"), "cluster_state:ok") })
	}
	slot, _ := servers[0].Do("CLUSTER", "KEYSLOT", "{sooner}").AsInt64()
	journals, replica := servers[slot*3/16384], servers[3]
	replica.Do("CLUSTER", "REPLICATE", text(journals, "CLUSTER", "MYID"))
	testenv.Eventually(t, "the replica", func() bool { return strings.Contains(text(replica, "INFO", "replication"), "master_link_status:up") })

	a, b := share(t, journals.URL()+"?addr="+replica.Addr)
	for _, s := range servers[:3] {
		if keys, _ := s.Do("DBSIZE").AsInt64(); keys < 30 {
			t.Errorf("a shard has only %d keys", keys)
		}
	}

	// The new primary may lack the last invalidations, so nothing from before is served.
	journals.Kill()
	replica.Do("CLUSTER", "FAILOVER", "TAKEOVER")
	a.current().awaitEntries(0)
	b.current().awaitEntries(0)
	a.keep(1)
	b.awaitEntries(1)
}

func TestSentinels(t *testing.T) {
	t.Parallel()
	primary := valkeytest.Start(t)
	config := filepath.Join(t.TempDir(), "sentinel.conf")
	testenv.Must(t, os.WriteFile(config, []byte("sentinel monitor cache "+strings.Replace(primary.Addr, ":", " ", 1)+" 1\n"), 0o600))
	share(t, valkeytest.Start(t, config, "--sentinel").URL()+"?master_set=cache")
}

func TestAReplicaConfirmsNothing(t *testing.T) {
	t.Parallel()
	primary := valkeytest.Start(t)
	start(t, primary.URL()).current()
	replica := valkeytest.Start(t, "--replicaof", strings.Replace(primary.Addr, ":", " ", 1))
	start(t, replica.URL()+"?durable=true").awaitTrouble("READONLY")
}

func TestPrefixesKeepFleetsApart(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	shop, other := start(t, server.URL()+"?prefix=shop").current(), start(t, server.URL()).current()
	shop.keep(1)
	testenv.Must(t, other.InvalidateAll())
	testenv.Eventually(t, "the entry", func() bool { return start(t, server.URL()+"?prefix=shop").current().has(1) })
	if other.has(1) {
		t.Error("an entry crossed to another prefix")
	}
}

func TestAJournalPastItsCapacityRevivesNothing(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	const capacity = journalPage + 100
	small := func(s *store) { s.capacity = capacity }
	a := start(t, server.URL(), small).current()
	a.keep(0)
	testenv.Eventually(t, "the entry", func() bool { return start(t, server.URL()).current().has(0) })
	keys, _ := server.Do("KEYS", "*:entry:*").AsStrSlice()
	value, _ := server.Do("GET", keys[0]).ToString()
	for i := range capacity + 50 {
		if i == 100 {
			a.keep(-1)
			a.keep(capacity + 49) // its purge is on the journal's second page
		}
		testenv.Must(t, a.InvalidateTag(fmt.Sprint("tag-", i)))
	}
	testenv.Must(t, a.Close())
	server.Do("SET", keys[0], value, "EX", "3000")

	late := start(t, server.URL(), small).current()
	if size, _ := server.Do("ZCARD", "{sooner}:invalidations").AsInt64(); size != capacity+1 || late.has(0) || late.has(capacity+49) || !late.has(-1) {
		t.Errorf("%d in the journal; has the first purged: %v, the last: %v, another: %v", size, late.has(0), late.has(capacity+49), late.has(-1))
	}
}

func TestAStoreWhoseClockWentBackRevivesNothing(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	a := start(t, server.URL()).current()
	server.Do("HINCRBY", "{sooner}:head", "epoch", fmt.Sprint(time.Hour.Microseconds()))
	a.current().keep(1)
	server.Restart()
	start(t, server.URL()).current()
	if a.current().has(1) {
		t.Error("an entry outlived its generation")
	}
	a.keep(1)
	testenv.Must(t, start(t, server.URL()).current().InvalidateTag("tag-1"))
	a.awaitEntries(0)
}

func TestAnotherFormatIsNamedAndLeftAlone(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	server.Do("HSET", "{sooner}:head", "format", "2")
	start(t, server.URL()).awaitTrouble("has format 2")
	if keys, _ := server.Do("DBSIZE").AsInt64(); keys != 1 {
		t.Errorf("%d keys", keys)
	}
}

func TestValuesThatAreNoEntriesArePassedOver(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	a := start(t, server.URL()).current()
	for i := range 5 {
		a.keep(i)
	}
	testenv.Must(t, a.Close())
	keys, _ := server.Do("KEYS", "*:entry:*").AsStrSlice()
	server.Do("SET", keys[0], "short", "KEEPTTL")
	server.Do("SETRANGE", keys[1], "16", "not a record")
	server.Do("DEL", keys[2])
	server.Do("HSET", keys[2], "another", "type")
	server.Do("SET", "sooner:entry:{zz}", "stray")
	b, found := start(t, server.URL()).current(), 0
	b.awaitEntries(2)
	for i := range 5 {
		if b.has(i) {
			found++
		}
	}
	if found != 2 {
		t.Errorf("found %d", found)
	}
}
