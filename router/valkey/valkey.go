// Package valkey lets several routers share one cache through Valkey, or Redis 7 or later.
//
//	store, err := valkey.Open("valkey://cache.internal:6379")
//	...
//	sooner, err := router.New(router.Config{Store: store})
package valkey

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sooner-llm/sooner/internal/fleet"
	"github.com/sooner-llm/sooner/router"
	"github.com/valkey-io/valkey-go"
)

var parameters = []string{"prefix", "durable", "addr", "master_set", "db", "ca", "cert", "key", "skip_verify", "dial_timeout"}

// Open reads a URL such as valkeys://user:password@host:6379/0?prefix=shop. The schemes are valkey
// and redis, valkeys and rediss for TLS, and unix. A cluster is recognised by itself. Open makes no
// connection: each router does that, and closes its own. No error quotes the password.
//
// The parameters are:
//
//	prefix        starts every key, and so names the fleet: "sooner" by default
//	durable       true if the store never loses a write that it has confirmed, even in a restart
//	addr          a further address of a cluster, or of a sentinel; it can be repeated
//	master_set    the name of the primary, if the addresses are sentinels
//	db            the database's number, for a Unix socket
//	ca            a PEM file with the authorities to trust, in place of the system's
//	cert, key     PEM files with the client's certificate and key
//	skip_verify   true to trust any server
//	dial_timeout  2s by default
func Open(address string) (router.SharedStore, error) {
	s, err := parse(strings.TrimSpace(address))
	if err != nil {
		return nil, fmt.Errorf("store: %w", err)
	}
	return s, nil
}

type store struct {
	options  valkey.ClientOption
	prefix   string
	durable  bool
	capacity uint64 // of each journal
}

var goodPrefix = regexp.MustCompile(`^[\w.:-]{1,100}$`)

func parse(address string) (*store, error) {
	u, err := url.Parse(address)
	// A password with a bare # / or ? ends up in one of the other parts, which errors quote.
	if err != nil || u.Fragment != "" || u.Opaque != "" || strings.Contains(u.Path+u.RawQuery, "@") && u.Scheme != "unix" ||
		!slices.Contains([]string{"valkey", "valkeys", "redis", "rediss", "unix"}, u.Scheme) {
		return nil, errors.New("want a URL such as valkey://localhost:6379 or rediss://user:password@host:6380, with signs in the password percent-encoded")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if !slices.Contains(parameters, name) {
			return nil, fmt.Errorf("the URL has no parameter %q: there are %s", name, strings.Join(parameters, ", "))
		}
	}
	s := &store{prefix: cmp.Or(query.Get("prefix"), "sooner"), capacity: journalCapacity}
	if !goodPrefix.MatchString(s.prefix) {
		return nil, errors.New("prefix takes up to 100 letters, digits and the signs _ . : -")
	}
	if s.durable, err = strconv.ParseBool(cmp.Or(query.Get("durable"), "false")); err != nil {
		return nil, errors.New("durable must be true or false")
	}
	if s.options, err = valkey.ParseURL(address); err != nil {
		return nil, err
	}
	o := &s.options
	if o.TLSConfig == nil && slices.ContainsFunc([]string{"ca", "cert", "key", "skip_verify"}, query.Has) {
		return nil, errors.New("ca, cert, key and skip_verify need TLS: use the scheme valkeys or rediss")
	}
	if _, given := u.User.Password(); !given { // as valkey-cli reads it
		o.Username, o.Password = "", o.Username
	}
	o.Dialer.Timeout, o.ConnWriteTimeout = cmp.Or(o.Dialer.Timeout, 2*time.Second), 3*time.Second
	o.ReadBufferEachConn, o.WriteBufferEachConn = 64<<10, 64<<10
	o.ClientName, o.DisableCache, o.DisableRetry, o.AlwaysPipelining = "sooner", true, true, true
	o.PipelineMultiplex = -1 // one connection, so that reading the journals shows whether it works
	o.Sentinel.TLSConfig, o.Sentinel.Dialer = o.TLSConfig, o.Dialer
	return s, addCertificates(o.TLSConfig, query.Get("ca"), query.Get("cert"), query.Get("key"))
}

func addCertificates(config *tls.Config, ca, cert, key string) error {
	if ca != "" {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return fmt.Errorf("ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("ca: %s holds no PEM certificate", ca)
		}
	}
	if cert+key != "" {
		pair, err := tls.LoadX509KeyPair(cert, cmp.Or(key, cert))
		if err != nil {
			return fmt.Errorf("cert and key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return nil
}

type conn struct {
	*store
	client valkey.Client
}

func (s *store) Dial() (fleet.Conn, error) {
	options := s.options
	options.InitAddress = slices.Clone(options.InitAddress)
	client, err := valkey.NewClient(options)
	if err != nil {
		return nil, err
	}
	return &conn{s, client}, nil
}

func (c *conn) Close() { c.client.Close() }
