package wire

import (
	"cmp"
	"slices"
	"strconv"
)

const (
	newCapField = "max_completion_tokens"
	oldCapField = "max_tokens"
	usageOption = `"include_usage":true`
)

// rewriter applies Edits to one request.
type rewriter struct {
	splicer
	Edits
	grammar *grammar
}

func (chat) Rewrite(r *Request, e Edits) []byte { return rewrite(r, e) }

// common leaves out the edits that only Chat Completions has a use for.
func (e Edits) common() Edits {
	e.AskUsage, e.TokenField, e.Effort = false, "", ""
	return e
}

func rewrite(r *Request, e Edits) []byte {
	w, marks := rewriter{splicer{src: r.Body}, e, r.grammar}, r.markable(e.Marks)
	newCap, oldCap := r.grammar.newCap, r.grammar.oldCap
	w.AskUsage = e.AskUsage && r.Stream && !r.WantsUsage
	root := r.doc.root()

	// Of two caps one counts: only it is respelled, or filled in when null.
	mainCap := newCap
	if limit := root.get(newCap); limit.count() == 0 && (!limit.exists() || root.get(oldCap).count() > 0) {
		mainCap = oldCap
	}

	var hasModel, hasEffort, hasCap, hasOptions, keptAny bool
	var previous span
	for key, v := range root.members() {
		name := string(key.text())
		isCap := name == newCap || name == oldCap
		spare := isCap && name != mainCap
		if isCap {
			name = cmp.Or(e.TokenField, name)
		}
		if spare && e.TokenField != "" || w.drops(name) {
			// A member goes with the comma before it, or else the one after.
			if keptAny {
				w.cut(span{previous.end, v.span().end})
			} else {
				nextKey := value{v.doc, v.doc.tokens[v.i].next}
				w.cut(span{key.span().start, nextKey.span().start})
			}
			previous = v.span()
			continue
		}
		keptAny, previous = true, v.span()
		switch {
		case isCap:
			hasCap = true
			w.setString(key, name)
			if limit := v.count(); e.CapTokens > 0 && (limit == 0 && !spare || limit > e.CapTokens) {
				w.replace(v.span(), strconv.Itoa(e.CapTokens))
			}
		case name == "model" && e.Model != "":
			hasModel = true
			w.setString(v, e.Model)
		case name == "reasoning_effort" && e.Effort != "":
			hasEffort = true
			w.setString(v, e.Effort)
		case name == "stream_options" && w.AskUsage:
			hasOptions = true
			w.askUsage(v)
		case e.Text == nil:
			w.markWithin(v, marks)
		case !slices.Contains(w.grammar.prompt, name), slices.Contains(notProse, name):
		case w.grammar == chatGrammar:
			w.replaceTexts(v, "")
		default:
			w.replaceProse(v)
		}
	}

	if e.Model != "" && !hasModel && w.add(root, "model") {
		w.out = appendString(w.out, e.Model)
	}
	if e.Effort != "" && !hasEffort && w.add(root, "reasoning_effort") {
		w.out = appendString(w.out, e.Effort)
	}
	if e.CapTokens > 0 && !hasCap && w.add(root, cmp.Or(e.TokenField, newCap)) {
		w.out = strconv.AppendInt(w.out, int64(e.CapTokens), 10)
	}
	if w.AskUsage && !hasOptions && w.add(root, "stream_options") {
		w.out = append(w.out, "{"+usageOption+"}"...)
	}
	if !w.changed {
		return r.Body
	}
	return w.finish()
}

// drops spares the prompt, so a request always keeps at least one member.
func (w *rewriter) drops(name string) bool {
	return !slices.Contains(w.grammar.prompt, name) && slices.Contains(w.Drop, name)
}

// add starts a new last member, unless it would be dropped.
func (w *rewriter) add(object value, name string) bool {
	if w.drops(name) {
		return false
	}
	w.replace(object.atEnd(), ",")
	w.out = append(appendString(w.out, name), ':')
	return true
}

func (w *rewriter) setString(v value, text string) {
	if !v.is(text) {
		w.cut(v.span())
		w.out = appendString(w.out, text)
	}
}

func (w *rewriter) askUsage(options value) {
	switch include := options.get("include_usage"); {
	case include.exists():
		w.replace(include.span(), "true")
	case options.isEmpty():
		w.replace(options.span(), "{"+usageOption+"}")
	default:
		w.replace(options.atEnd(), ","+usageOption)
	}
}

// textPaths lists, by the key that leads to an object, its keys that lead to
// text. A message is reached by "".
var textPaths = map[string][]string{
	"":              {"content", "refusal", "tool_calls", "function_call"},
	"content":       {"text", "refusal"},
	"tool_calls":    {"function", "custom"},
	"function":      {"arguments"},
	"function_call": {"arguments"},
	"custom":        {"input"},
}

func (w *rewriter) replaceTexts(v value, reachedBy string) {
	if v.kind() == '"' {
		w.setString(v, w.Text(string(v.text())))
	}
	for _, element := range v.elements() {
		w.replaceTexts(element, reachedBy)
	}
	for key, member := range v.members() {
		if i := slices.IndexFunc(textPaths[reachedBy], key.is); i >= 0 {
			w.replaceTexts(member, textPaths[reachedBy][i])
		}
	}
}

// notProse lists the keys, in the prompts of Responses and Messages, of names, ids, tools' definitions, media
// and ciphertext. Those APIs keep gaining kinds of item, so any other string is taken for text.
var notProse = []string{
	"type", "role", "status", "phase", "name", "namespace", "id", "version", "cache_control", "tools", "definition",
	"call_id", "caller_id", "tool_use_id", "approval_request_id", "container_id", "file_id", "previous_response_id", "conversation",
	"media_type", "data", "image_url", "audio_url", "file_url", "file_data", "encrypted_content", "encrypted_index", "signature", "fingerprint",
}

func (w *rewriter) replaceProse(v value) {
	if v.kind() == '"' {
		w.replaceAll(v)
	}
	for _, element := range v.elements() {
		w.replaceProse(element)
	}
	if !sealOf(v).isEmpty() { // the model's own words, which the provider refuses if they change
		return
	}
	kind := v.get("type")
	for key, member := range v.members() {
		switch {
		case key.is("url") && kind.is("url"), key.is("result") && kind.is("image_generation_call"): // media
		case key.is("url") && cmp.Or(v.get("encrypted_content"), v.get("encrypted_index")).exists(): // the provider's own finding
		case key.is("input"), key.is("variables"), key.is("env"), key.is("data") && kind.is("text"): // the keys inside are the caller's
			w.replaceAll(member)
		case !slices.ContainsFunc(notProse, key.is):
			w.replaceProse(member)
		}
	}
}

func (w *rewriter) replaceAll(v value) {
	if v.kind() == '"' {
		w.setString(v, w.Text(string(v.text())))
	}
	for _, element := range v.elements() {
		w.replaceAll(element)
	}
	for _, member := range v.members() {
		w.replaceAll(member)
	}
}

// ReplaceStrings applies replace to every string value of a JSON text of any shape.
func ReplaceStrings(body []byte, replace func(string) string) ([]byte, error) {
	d, err := open(body)
	defer d.close()
	if err != nil {
		return nil, err
	}
	w := rewriter{splicer: splicer{src: body}, Edits: Edits{Text: replace}}
	w.replaceAll(d.root())
	return w.finish(), nil
}

// WithModel returns a body of any shape with its model replaced, if it names one.
func WithModel(body []byte, model string) []byte {
	d, _ := open(body)
	defer d.close()
	w := rewriter{splicer: splicer{src: body}}
	if named := d.root().get("model"); named.exists() {
		w.setString(named, model)
	}
	return w.finish()
}
