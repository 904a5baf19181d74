//go:build unix

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/sooner-llm/sooner/internal/testenv"
)

// strangersPage tries each way that a page has of sending a request, and shows what it could read.
const strangersPage = `<body><script>
const daemon = %q, posts = {"/v1/chat/completions": %q, "/sooner/invalidate": '{"all": true}'};
const gets = ["/v1/models", "/sooner/decisions", "/sooner/stats", "/metrics"];
const read = (path, options) => fetch(daemon + path, options).then(r => r.text().then(text => r.status + " " + path + " " + text), () => "");
const ended = element => new Promise(done => { element.onload = element.onerror = () => done(""); });
const add = (tag, fields) => document.body.appendChild(Object.assign(document.createElement(tag), fields));
const tries = [ended(new WebSocket(daemon.replace("http", "ws") + "/v1/realtime"))];
for (const mode of ["cors", "no-cors"]) {
	for (const [path, body] of Object.entries(posts)) {
		tries.push(read(path, {mode, method: "POST", body, referrerPolicy: "no-referrer"}));
		tries.push(read(path, {mode, method: "POST", body, headers: {Authorization: "Bearer sk-page"}}));
	}
	tries.push(...gets.map(path => read(path, {mode, referrerPolicy: "no-referrer"})));
}
for (const [path, body] of Object.entries(posts)) {
	tries.push(ended(add("iframe", {name: path})));
	const form = add("form", {method: "POST", action: daemon + path, target: path, enctype: "text/plain"});
	form.append(Object.assign(document.createElement("input"), {name: body.slice(0, -1) + ',"x":"', value: '"}'}));
	form.submit();
}
tries.push(...gets.map(path => ended(add("script", {src: daemon + path}))));
Promise.all(tries).then(texts => add("pre", {id: "read", textContent: "read:\n" + texts.join("\n")}));
</script>`

func TestARealPageGetsNothing(t *testing.T) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		testenv.Missing(t, "install Chromium")
	}
	u := newUser(t)
	u.env["SOONER_API_KEY"] = "sk-daemon"
	s := u.serve(onTCP)
	s.expect("direct", smallModel, question, nil)

	// Containers have no sandbox to offer. The browser can reach only this test's servers.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium), chromedp.NoSandbox, chromedp.WSURLReadTimeout(testenv.Patience),
		chromedp.Flag("host-resolver-rules", "MAP stranger.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	browser, stop := chromedp.NewExecAllocator(t.Context(), options...)
	defer stop()
	browser, stop = chromedp.NewContext(browser)
	defer stop()
	browser, stop = context.WithTimeout(browser, testenv.Patience)
	defer stop()
	page := func(daemon string) string {
		return fmt.Sprintf(strangersPage, daemon, chatBody(smallModel, question, false))
	}
	shown := func() (text string) {
		testenv.Eventually(t, "the page's tries", func() bool {
			text, _ = chromedp.Run(browser, chromedp.Evaluate[string](`document.getElementById("read").textContent`))
			return text != ""
		})
		return text
	}

	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, page(s.tcp.url)) }))
	defer site.Close()
	testenv.Must(t, chromedp.Do(browser, chromedp.Navigate(site.URL)))
	read := shown()

	// A site can point its name at this machine once its page has loaded. The daemon is then its own origin.
	rebound := strings.Replace(s.tcp.url, "127.0.0.1", "stranger.test", 1)
	testenv.Must(t, chromedp.Do(browser, chromedp.Navigate(rebound+"/healthz")))
	_, err = chromedp.Run(browser, chromedp.Evaluate[bool](fmt.Sprintf(`document.body.append(document.createRange().createContextualFragment(%q)) ?? true`, page(rebound))))
	testenv.Must(t, err)
	read += shown()

	mentions(t, read, "401 /v1/chat/completions", "401 /sooner/invalidate", "401 /sooner/decisions", "401 /v1/models")
	if strings.Contains(read, "\n200 ") {
		t.Errorf("the page %s", read)
	}
	equal(t, "upstream calls", u.provider.count(), 1)
	s.expect("exact", smallModel, question, nil)
}
