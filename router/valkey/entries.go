package valkey

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sooner-llm/sooner/internal/fleet"
	"github.com/sooner-llm/sooner/prefix"
	"github.com/valkey-io/valkey-go"
)

// An entry's value is its id and generation, 8 bytes each, and then its data. A lease's is its id and
// terms. The hash tag keeps the two in one slot of a cluster, and spreads the entries over all.
func (c *conn) entryKey(key prefix.Key) string {
	return c.prefix + ":entry:{" + hex.EncodeToString(key[:]) + "}"
}

func (c *conn) leaseKey(key prefix.Key) string {
	return c.prefix + ":lease:{" + hex.EncodeToString(key[:]) + "}"
}

// newsKey is a stream that announces each entry by its key and id.
func (c *conn) newsKey() string { return c.prefix + ":news" }

// newsLength is about how many announcements a node can miss and not have to read every entry again.
const newsLength = 100_000

func idText(id uint64) string { return string(binary.BigEndian.AppendUint64(nil, id)) }

func idOf(text string) uint64 { return binary.BigEndian.Uint64([]byte(text[:8])) }

// expireScript is sent whole, since a pipeline cannot stop to load it.
const expireScript = `if redis.call('GETRANGE', KEYS[1], 0, 7) == ARGV[1] then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end return 0`

func (c *conn) Write(ctx context.Context, changes []fleet.Change) error {
	var writes, news valkey.Commands
	for _, change := range changes {
		key, id, life := c.entryKey(change.Key), idText(change.ID), max(time.Until(change.Expires).Milliseconds(), 0)
		if change.Kind == fleet.ExpireLease {
			key = c.leaseKey(change.Key)
		}
		if change.Kind != fleet.PutEntry {
			writes = append(writes, c.client.B().Eval().Script(expireScript).Numkeys(1).Key(key).Arg(id, strconv.FormatInt(life, 10)).Build())
		} else if life > 0 {
			value := id + idText(change.Generation) + string(change.Data)
			writes = append(writes, c.client.B().Set().Key(key).Value(value).PxMilliseconds(life).Build())
			news = append(news, c.announcement(string(change.Key[:])+id))
		}
	}
	var refusal error
	// In a cluster only a second round trip puts an announcement after its entry.
	for _, commands := range []valkey.Commands{writes, news} {
		for _, result := range c.client.DoMulti(ctx, commands...) {
			if err := result.NonValkeyError(); err != nil {
				return err
			} else if err = result.Error(); err != nil {
				refusal = fmt.Errorf("%w: %w", fleet.ErrRefused, err)
			}
		}
	}
	return refusal
}

func (c *conn) announcement(ref string) valkey.Completed {
	return c.client.B().Xadd().Key(c.newsKey()).Maxlen().Almost().Threshold(strconv.Itoa(newsLength)).Id("*").FieldValue().FieldValue("e", ref).Build()
}

func (c *conn) Get(ctx context.Context, keys []prefix.Key) (entries []fleet.Entry, err error) {
	var reads valkey.Commands
	for _, key := range keys {
		name := c.entryKey(key)
		reads = append(reads, c.client.B().Get().Key(name).Build(), c.client.B().Pttl().Key(name).Build())
	}
	asked := time.Now()
	results := c.client.DoMulti(ctx, reads...)
	for i, key := range keys {
		value, err := results[2*i].ToString()
		life, lifeErr := results[2*i+1].AsInt64()
		if lifeErr != nil {
			return nil, lifeErr
		}
		if e := readEntry(key, value, asked, life); err == nil && e != nil {
			entries = append(entries, *e)
		}
	}
	return entries, nil
}

// readEntry returns nil for a value that is no entry, or has expired.
func readEntry(key prefix.Key, value string, asked time.Time, millis int64) *fleet.Entry {
	if len(value) < 16 || millis <= 0 {
		return nil
	}
	return &fleet.Entry{
		Ref: fleet.Ref{Key: key, ID: idOf(value)}, Generation: idOf(value[8:]), Data: []byte(value[16:]),
		Expires: asked.Add(time.Duration(millis) * time.Millisecond),
	}
}

var claimScript = valkey.NewLuaScript(`
local life = redis.call('PTTL', KEYS[1])
if life > 0 and redis.call('GETRANGE', KEYS[1], 0, 7) ~= ARGV[1] then
  return { redis.call('GET', KEYS[1]), life }
end
if ARGV[2] ~= '' then
  redis.call('SET', KEYS[2], ARGV[2], 'NX', 'PX', ARGV[3])
end
return { redis.call('GET', KEYS[2]) or '', 0 }`)

func (c *conn) Claim(ctx context.Context, known fleet.Ref, offer fleet.Lease, life time.Duration) (*fleet.Entry, fleet.Lease, error) {
	args := []string{idText(known.ID), "", strconv.FormatInt(life.Milliseconds(), 10)}
	if offer.ID != 0 {
		args[1] = idText(offer.ID) + offer.Terms
	}
	asked := time.Now()
	reply, err := claimScript.Exec(ctx, c.client, []string{c.entryKey(known.Key), c.leaseKey(known.Key)}, args).ToArray()
	if err != nil || len(reply) != 2 {
		return nil, fleet.Lease{}, cmp.Or(err, errDamaged)
	}
	value, _ := reply[0].ToString() // the script returns these types
	millis, _ := reply[1].AsInt64()
	if millis == 0 && len(value) >= 8 {
		return nil, fleet.Lease{ID: idOf(value), Terms: value[8:]}, nil
	}
	return readEntry(known.Key, value, asked, millis), offer, nil
}

func (c *conn) Scan(ctx context.Context, visit func([]prefix.Key) error) (string, error) {
	cursor, err := c.newsEnd(ctx)
	if err != nil {
		return "", err
	}
	for _, server := range c.client.Nodes() {
		// A replica has nothing that its primary lacks, and a server that is down must not hold up the rest.
		if c.client.Mode() == valkey.ClientModeCluster {
			if role, err := server.Do(ctx, server.B().Info().Section("replication").Build()).ToString(); err != nil || !strings.Contains(role, "role:master") {
				continue
			}
		}
		if err := c.scanServer(ctx, server, visit); err != nil {
			return "", err
		}
	}
	return cursor, nil
}

// newsEnd returns the id of the latest announcement, making a blank one if there is none.
func (c *conn) newsEnd(ctx context.Context) (string, error) {
	last, err := c.client.Do(ctx, c.client.B().Xrevrange().Key(c.newsKey()).End("+").Start("-").Count(1).Build()).AsXRange()
	if err != nil {
		return "", err
	} else if len(last) == 1 {
		return last[0].ID, nil
	}
	return c.client.Do(ctx, c.announcement("")).ToString()
}

func (c *conn) scanServer(ctx context.Context, server valkey.Client, visit func([]prefix.Key) error) error {
	stem := c.prefix + ":entry:{"
	for cursor := uint64(0); ; {
		page, err := server.Do(ctx, server.B().Scan().Cursor(cursor).Match(stem+"*}").Count(1000).Build()).AsScanEntry()
		if err != nil {
			return err
		}
		var keys []prefix.Key
		for _, name := range page.Elements {
			if key, err := hex.DecodeString(name[len(stem) : len(name)-1]); err == nil && len(key) == len(prefix.Key{}) {
				keys = append(keys, prefix.Key(key))
			}
		}
		if err := visit(keys); err != nil || page.Cursor == 0 {
			return err
		}
		cursor = page.Cursor
	}
}

func (c *conn) News(ctx context.Context, cursor string) (news []fleet.Ref, next string, err error) {
	// The stream loses its oldest first, so if the cursor's own announcement is there, so are all since.
	items, err := c.client.Do(ctx, c.client.B().Xrange().Key(c.newsKey()).Start(cursor).End("+").Count(1000).Build()).AsXRange()
	if err != nil {
		return nil, "", err
	} else if len(items) == 0 || items[0].ID != cursor {
		return nil, "", fleet.ErrGap
	}
	const keyBytes = len(prefix.Key{})
	for _, item := range items[1:] {
		if ref := item.FieldValues["e"]; len(ref) == keyBytes+8 {
			news = append(news, fleet.Ref{Key: prefix.Key([]byte(ref)), ID: idOf(ref[keyBytes:])})
		}
	}
	return news, items[len(items)-1].ID, nil
}
