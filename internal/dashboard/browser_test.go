package dashboard_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/sooner-llm/sooner/internal/testenv"
	"github.com/sooner-llm/sooner/router"
)

func TestInABrowser(t *testing.T) {
	names := []string{"chromium", "google-chrome", "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"}
	found := slices.IndexFunc(names, func(name string) bool { _, err := exec.LookPath(name); return err == nil })
	if found < 0 {
		testenv.Missing(t, "install Chromium")
	}
	// Containers have no sandbox to offer, and the browser sees only this test's pages.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(names[found]), chromedp.NoSandbox, chromedp.WSURLReadTimeout(time.Minute))
	browser, stop := chromedp.NewExecAllocator(t.Context(), options...)
	defer stop()
	browser, stop = chromedp.NewContext(browser)
	defer stop()
	testenv.Must(t, chromedp.Do(browser, chromedp.EmulateViewport(1280, 900)))

	for name, test := range map[string]func(tab){"traffic": testTraffic, "token": testToken, "opener": testOpener} {
		t.Run(name, func(t *testing.T) {
			ctx, stop := context.WithTimeout(browser, 2*time.Minute)
			defer stop()
			test(tab{t, ctx})
		})
	}
}

type tab struct {
	*testing.T
	ctx context.Context
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	testenv.Must(b.T, chromedp.Do(b.ctx, steps...))
}

// until waits for an expression to be true. An error may only mean that the page is still loading.
func (b tab) until(expression string) {
	b.Helper()
	for patience := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		ok, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		if ok {
			return
		} else if time.Now().After(patience) {
			text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			b.Fatalf("never true: %s (%v). The page reads:\n%s", expression, err, text)
		}
	}
}

func (b tab) sees(selector string, texts ...string) {
	b.Helper()
	for _, text := range texts {
		b.until(fmt.Sprintf("document.querySelector(%[1]q).checkVisibility() && document.querySelector(%[1]q).innerText.includes(%q)", selector, text))
	}
}

// press finds and clicks a button in one step, since the page may redraw it at any time.
func (b tab) press(key string) {
	b.Helper()
	b.until(fmt.Sprintf(`document.querySelector('[data-key="%s"]').click() ?? true`, key))
}

func testTraffic(b tab) {
	r := newRouter(b.T, true, true)
	bridge, stop := newBridge(b.T, r)
	b.do(chromedp.Navigate(bridge.Link()))
	b.press("language-en")
	b.sees("#welcome", "No requests yet", "sooner ask")
	b.until(`location.hash === "" && !/NaN|undefined/.test(document.body.innerText)`)

	const markup = `<b id="bold">x</b> & {0}`
	ctx := router.Trace(b.Context())
	router.StartStep(ctx, markup)()
	first := ask(b.T, ctx, r, markup, markup)
	ask(b.T, b.Context(), r, "", "怎么开启深色模式？")
	reworded := ask(b.T, b.Context(), r, "", "请问如何开启深色模式？")
	ask(b.T, b.Context(), r, "", "怎么开启深色模式？")
	b.sees("#tiles", "50.0%", "2 of 4 requests") // without a reload
	b.sees("#stages", "Wait for the model")
	b.sees("#review", "请问如何开启深色模式？", "怎么开启深色模式？")
	b.until(`document.querySelector("#welcome").hidden && document.querySelector("#requests .bar") && document.querySelector("#first-token .line")`)

	b.press(first.ID)
	b.sees(".details .waterfall", markup+" (app)", "Embed")
	b.sees(".details dl", markup, first.ID)
	b.until(`!document.querySelector("#bold") && !/NaN|undefined/.test(document.body.innerText)`)
	b.until(`performance.getEntriesByType("resource").every(r => r.name.startsWith(location.origin))`)

	b.press(reworded.ID + "-false")
	b.sees(`#review [aria-pressed="true"]`, "Wrong")
	if again := ask(b.T, b.Context(), r, "", "请问如何开启深色模式？"); again.Outcome.Hit() || r.Stats().MarkedWrong != 1 {
		b.Errorf("after the verdict: %s, with %d marked wrong", again.Outcome, r.Stats().MarkedWrong)
	}

	for theme, colour := range map[string]string{"light": "rgb(244, 246, 248)", "dark": "rgb(13, 17, 23)"} {
		b.press("theme-" + theme)
		b.until(fmt.Sprintf("getComputedStyle(document.body).backgroundColor === %q", colour))
	}
	b.press("language-zh")
	b.do(chromedp.Reload(), chromedp.EmulateViewport(375, 700))
	b.sees("main", "命中率", "时间花在哪里")
	b.sees(`#review [aria-pressed="true"]`, "错误")
	b.until(`document.documentElement.scrollWidth <= 375`)

	stop()
	b.press("period-24h")
	b.sees("#notices", "守护进程没有响应")
}

func testToken(b tab) {
	r := newRouter(b.T, false, false)
	ask(b.T, b.Context(), r, "", "Is Zelda ill?")
	b.do(chromedp.Navigate(overTCP(b.T, r, "sooner-token-x")))
	b.press("language-en")
	b.sees("#entrance", "needs a token")
	b.do(chromedp.SendKeys(chromedp.CSS("input"), "mistyped\r"))
	b.sees("#entrance", "not accepted")
	b.do(chromedp.SendKeys(chromedp.CSS("input"), "sooner-token-x\r"))
	b.sees("#review", "log_prompts = true", "--log-prompts")
	b.sees("#decisions", "small")
	b.until(`!document.body.innerText.includes("Zelda") && document.cookie === ""`)
	b.do(chromedp.Navigate("about:blank"))
}

func testOpener(b tab) {
	if runtime.GOOS != "linux" {
		b.Skip("it stands in for xdg-open")
	}
	dir := b.TempDir()
	testenv.Must(b.T, os.WriteFile(filepath.Join(dir, "xdg-open"), []byte("#!/bin/sh\nprintf %s \"$*\" > \"$0.arguments\"\n"), 0o700))
	b.Setenv("PATH", dir)
	bridge, _ := newBridge(b.T, newRouter(b.T, false, false))
	testenv.Must(b.T, bridge.OpenBrowser())
	var file []byte
	for ; len(file) == 0 && b.ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		file, _ = os.ReadFile(filepath.Join(dir, "xdg-open.arguments"))
	}
	_, secret, _ := strings.Cut(bridge.Link(), "=")
	if info, err := os.Stat(string(file)); err != nil || info.Mode().Perm() != 0o600 || strings.Contains(string(file), secret) {
		b.Fatalf("the browser was given %q: %v", file, err)
	}
	b.do(chromedp.Navigate("file://" + string(file)))
	b.sees("#welcome", "sooner demo --dashboard")
}
