package router

import (
	"encoding/base32"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strings"
	"sync/atomic"
)

// A decisionID names the entry that a decision stored or served and, for a semantic hit, the pairing
// of questions. Invalidation and feedback therefore need no record of the decision: they work however
// old it is, and while its answer is still on its way.
type decisionID struct {
	entry   uint64
	pairing pairing // zero unless it was a semantic hit
}

// The 20 bytes are a serial number, the entry, the pairing and a checksum against mistyping.
const (
	entryAt    = 5
	pairingAt  = entryAt + 8
	checksumAt = pairingAt + len(pairing{})
)

var (
	idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)
	serial     atomic.Uint64
)

func init() { serial.Store(rand.Uint64()) }

// issue returns the id as text that no other decision has.
func (id decisionID) issue() string {
	var raw [checksumAt + 1]byte
	binary.LittleEndian.PutUint64(raw[:], serial.Add(1)*0x9e3779b97f4a7c15)
	binary.LittleEndian.PutUint64(raw[entryAt:], id.entry)
	copy(raw[pairingAt:], id.pairing[:])
	raw[checksumAt] = byte(crc32.ChecksumIEEE(raw[:checksumAt]))
	return idEncoding.EncodeToString(raw[:])
}

func parseDecisionID(text string) (decisionID, error) {
	raw, err := idEncoding.DecodeString(strings.ToLower(strings.TrimSpace(text)))
	if err != nil || len(raw) != checksumAt+1 || raw[checksumAt] != byte(crc32.ChecksumIEEE(raw[:checksumAt])) {
		return decisionID{}, fmt.Errorf("%w: %.64q is not a decision's id, as the Sooner-Id header gives it", ErrInvalid, text)
	}
	return decisionID{binary.LittleEndian.Uint64(raw[entryAt:]), pairing(raw[pairingAt:])}, nil
}
