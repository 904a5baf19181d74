//go:build unix

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

// run runs a snippet in a language that the manual uses, and returns what it prints.
func (u *user) run(language, code string) string {
	t := u.t
	t.Helper()
	switch language {
	case "sh":
		if strings.Contains(code, "curl") {
			program(t, "curl")
		}
		return succeed(t, u.command("sh", "-ec", code))
	case "python":
		return succeed(t, u.command(python(t), "-c", code))
	case "js":
		cmd := u.command(node(t), "--input-type=module", "-e", code)
		cmd.Dir = testdata("") // where the SDK is
		return succeed(t, cmd)
	}
	t.Fatalf("cannot run a snippet in %q", language)
	return ""
}

func TestWhatServePrintsRuns(t *testing.T) {
	t.Parallel()
	const pythonAsk = "\nprint(client.chat.completions.create(model='auto', messages=[{'role': 'user', 'content': 'Hi'}]))"
	for _, c := range []struct{ name, pattern, language, template string }{
		{"ask", `sooner ask .*`, "sh", "%s"},
		{"curl", `curl (?:.*\\\n)*.*`, "sh", "%s"},
		{"python", `OpenAI\(.*`, "python", "import httpx2\nfrom openai import OpenAI\nclient = %s" + pythonAsk},
		{"tcp", `(?: *export .*\n)+`, "sh",
			`%s curl -sS "$OPENAI_BASE_URL/chat/completions" -H "Authorization: Bearer $OPENAI_API_KEY" -d '` + chatBody("auto", easy, false) + `'`},
		{"anthropic", `(?: *export ANTHROPIC.*\n)+`, "sh",
			`%s curl -sS "$ANTHROPIC_BASE_URL/v1/messages" -H "X-Api-Key: $ANTHROPIC_API_KEY" -H 'Anthropic-Version: 2023-06-01' ` +
				`-d '{"model": "auto", "max_tokens": 99, "messages": [{"role": "user", "content": "Hello!"}]}'`},
	} {
		t.Run(c.name, func(t *testing.T) {
			u := newUser(t)
			u.env["OPENAI_API_KEY"], u.env["ANTHROPIC_API_KEY"] = "sk-own", "sk-own"
			s := u.serve(routed, onTCP, []string{"--socket", u.path("it's a.sock"), "--data-dir", u.path("my data")})
			snippet := regexp.MustCompile(c.pattern).FindString(s.printed())
			if snippet == "" {
				t.Fatalf("the banner has no %s", c.pattern)
			}
			mentions(t, u.run(c.language, fmt.Sprintf(c.template, snippet)), "Simulated answer 1 from "+smallModel)
			equal(t, "the key upstream", u.provider.saw("sk-own"), true)
		})
	}
}
