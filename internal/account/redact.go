package account

import (
	"regexp"
	"slices"
	"strings"
)

// Redacted returns the decision without prompt text: no Question or Nearest, and none of the words
// that its Reason or Error quotes. The kind of reason stays, as in "numbers differ".
func (d Decision) Redacted() Decision {
	d.redact()
	return d
}

// redact reports whether there was anything to remove.
func (d *Decision) redact() bool {
	reason, failure := redactReason(d.Reason, d.Outcome == Small || d.Outcome == Large), redactError(d.Error)
	if d.Outcome == Refused { // its error is its reason
		failure = reason
	}
	changed := d.Question != "" || d.Nearest != "" || reason != d.Reason || failure != d.Error
	d.Question, d.Nearest, d.Reason, d.Error = "", "", reason, failure
	return changed
}

// ownKinds are followed by Sooner's own words. After any other colon comes a quotation, so that a new
// kind of reason is safe until it is listed.
var ownKinds = []string{
	"not cached", "not stored", "fallback", "stale", "only-if-cached",
	"not for the small model", "not for the large model", "languages differ", "too long to compare",
}

var score = regexp.MustCompile(` \(score [01]\.\d\d\)$`)

// redactReason works on notes joined by "; ". A quotation may hold that too, so its end cannot be read
// from the left. What can follow one is known, though: why a route chose its model, and then notes
// on a fallback and on storing.
func redactReason(reason string, routed bool) string {
	if strings.IndexByte(reason, ':') < 0 {
		return reason
	}
	notes := strings.Split(reason, "; ")
	first := slices.IndexFunc(notes, func(note string) bool { return ownPart(note) != note })
	if first < 0 {
		return reason
	}
	end := len(notes)
	for end > first+1 && (strings.HasPrefix(notes[end-1], "not stored: ") || strings.HasPrefix(notes[end-1], "fallback: ")) {
		end--
	}
	if routed && end > first+1 {
		end--
	}
	kind := ownPart(notes[first]) + score.FindString(notes[end-1])
	for i := end; i < len(notes); i++ {
		notes[i] = ownPart(notes[i])
	}
	return strings.Join(slices.Replace(notes, first, end, kind), "; ")
}

// ownPart returns a note up to where it starts to quote.
func ownPart(note string) string {
	kind, rest, found := strings.Cut(note, ": ")
	if !found || !slices.Contains(ownKinds, kind) {
		return kind
	}
	detail, _, _ := strings.Cut(rest, ": ")
	return note[:len(note)-len(rest)+len(detail)]
}

// redactError cuts off a provider's or a parser's own words, which may repeat the request.
func redactError(failure string) string {
	if failure == "" {
		return ""
	}
	for _, lead := range [...]string{"the provider reported an error", "well-formed JSON"} {
		if at := strings.Index(failure, lead); at >= 0 {
			failure = failure[:at+len(lead)]
		}
	}
	return failure
}
