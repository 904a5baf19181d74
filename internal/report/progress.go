package report

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// Download returns a function that shows the embedding model's download on standard error: a bar at
// a terminal, and a line for each tenth in a log.
func Download() func(done, total int64) {
	const label = "Downloading the embedding model"
	var mu sync.Mutex
	var bar *progressbar.ProgressBar
	tenths := int64(-1)
	return func(done, total int64) {
		mu.Lock()
		defer mu.Unlock()
		if total <= 0 {
			return
		}
		if !term.IsTerminal(int(os.Stderr.Fd())) {
			if now := 10 * done / total; now != tenths {
				tenths = now
				fmt.Fprintf(os.Stderr, "%s: %d of %d MB\n", label, done/1e6, total/1e6)
			}
			return
		}
		if bar == nil {
			bar = progressbar.NewOptions64(total, progressbar.OptionSetDescription(label), progressbar.OptionSetWriter(os.Stderr),
				progressbar.OptionShowBytes(true), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
		}
		_ = bar.Set64(done) // fails only past the total
	}
}
