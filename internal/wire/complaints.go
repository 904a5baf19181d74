package wire

import (
	"bytes"
	"cmp"
)

// A Complaint is what an upstream's error says, beyond its status, about asking again.
type Complaint int

// The complaints.
const (
	Unclear       Complaint = iota
	BadRequest              // it will always be refused
	NoCredit                // the account has run out
	HeldElsewhere           // it builds on an answer, or on signed reasoning, that this upstream or model does not know
)

// ComplaintIn reads an error's body, or the data of the event that ended a stream.
func ComplaintIn(body []byte) Complaint {
	d, _ := open(body)
	defer d.close()
	root := d.root()
	report := cmp.Or(root.get("error"), root.get("response").get("error"), root)
	switch kind, code := report.get("type"), report.get("code"); {
	case kind.is("insufficient_quota"), code.is("insufficient_quota"):
		return NoCredit
	case code.is("previous_response_not_found"), code.is("invalid_encrypted_content"),
		bytes.Contains(report.get("message").text(), []byte("Invalid `signature`")):
		return HeldElsewhere
	case kind.is("invalid_request_error"), code.is("context_length_exceeded"):
		return BadRequest
	}
	return Unclear
}

// RefusesUsageOption reports whether the body of a 400 or 422 objects to what
// Edits.AskUsage adds. Servers share no error shape, so any mention counts.
func RefusesUsageOption(errorBody []byte) bool {
	return bytes.Contains(errorBody, []byte("stream_options")) || bytes.Contains(errorBody, []byte("include_usage"))
}
