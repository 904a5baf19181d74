package valkey

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"math/rand/v2"
	"strconv"

	"github.com/sooner-llm/sooner/internal/fleet"
	"github.com/valkey-io/valkey-go"
)

const (
	// format versions the keys and values, those of the entries too.
	format = "1"
	// journalPage bounds how long one script keeps the server to itself.
	journalPage = 1000
	// journalCapacity is how many invalidations, of different targets, and pieces of feedback are kept.
	journalCapacity = 200_000
)

var (
	//go:embed sync.lua
	syncSource string
	syncScript = valkey.NewLuaScript(syncSource)

	errDamaged = errors.New("the store's journal is damaged, or its keys are another program's")
)

func (c *conn) Sync(ctx context.Context, from fleet.Position, add fleet.Additions) (fleet.Update, error) {
	durable := "0"
	if c.durable {
		durable = "1"
	}
	args := []string{
		format, durable, decimal(journalPage), decimal(c.capacity),
		decimal(from.Generation), decimal(from.Epoch), decimal(from.Marks), decimal(from.Notes),
		decimal(rand.Uint64() | 1), from.Salt, strconv.Itoa(len(add.Targets)),
	}
	args = append(args, add.Targets...)
	for _, note := range add.Notes {
		args = append(args, string([]byte{byte(len(note.Key))})+note.Key+note.Value)
	}
	// One hash tag keeps the three in one slot of a cluster.
	keys := []string{"{" + c.prefix + "}:head", "{" + c.prefix + "}:invalidations", "{" + c.prefix + "}:feedback"}
	reply, err := syncScript.Exec(ctx, c.client, keys, args).ToArray()
	if err != nil {
		return fleet.Update{}, err
	}
	return readUpdate(from, reply)
}

func readUpdate(from fleet.Position, reply []valkey.ValkeyMessage) (u fleet.Update, err error) {
	var errs [6]error
	if len(reply) != len(errs) {
		return u, errDamaged
	}
	var marks, notes []valkey.ZScore
	u.Generation, errs[0] = reply[0].AsUint64()
	u.Epoch, errs[1] = reply[1].AsUint64()
	u.Floor, errs[2] = reply[2].AsUint64()
	u.Salt, errs[3] = reply[3].ToString()
	marks, errs[4] = reply[4].AsZScores()
	notes, errs[5] = reply[5].AsZScores()
	if cmp.Or(errs[:]...) != nil {
		return u, errDamaged
	}
	if u.Generation == from.Generation {
		u.Marks, u.Notes = from.Marks, from.Notes
	}
	for _, mark := range marks {
		u.Marks = uint64(mark.Score)
		u.NewMarks = append(u.NewMarks, fleet.Mark{Target: mark.Member, Epoch: u.Marks})
	}
	for _, note := range notes {
		if text := note.Member; text != "" && int(text[0]) < len(text) {
			value := 1 + int(text[0])
			u.NewNotes = append(u.NewNotes, fleet.Note{Key: text[1:value], Value: text[value:]})
		}
		u.Notes = uint64(note.Score)
	}
	u.More = max(len(marks), len(notes)) == journalPage
	return u, nil
}

func decimal(n uint64) string { return strconv.FormatUint(n, 10) }
