package e2e

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/internal/testenv"
)

var fills = flag.Int("fills", 0, "how often TestADiskFilledDuringHeavyWrites fills the disk in each way")

// smallDisk mounts a file system of the test's own, which needs root.
func (u *user) smallDisk(size string) string {
	dir := u.path("disk")
	testenv.Must(u.t, os.Mkdir(dir, 0o700))
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size="+size); err != nil {
		u.t.Skipf("cannot mount a small disk: %v", err)
	}
	u.t.Cleanup(func() { testenv.Must(u.t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	u.env["SOONER_DATA_DIR"] = filepath.Join(dir, "data")
	return dir
}

// fillDisk plays another program that writes until no byte is left.
func fillDisk(t *testing.T, disk string) (empty func()) {
	file, err := os.Create(filepath.Join(disk, "other"))
	testenv.Must(t, err)
	defer file.Close()
	_, err = io.Copy(file, repeated("a"))
	mentions(t, err.Error(), "no space")
	return func() { testenv.Must(t, os.Remove(file.Name())) }
}

func TestAFullOrReadOnlyDiskCostsOnlyTheDisk(t *testing.T) {
	u := newUser(t)
	disk := u.smallDisk("280m")
	s := u.serve()

	empty := fillDisk(t, disk)
	u.refused("nearly full", "invalidate", "--all")
	testenv.Eventually(t, "the news", func() bool { return strings.Contains(s.get("/readyz", nil).body, "degraded") })
	s.servesDegraded(question, "nearly full", disk)
	empty()
	testenv.Eventually(t, "recovery", func() bool { return s.get("/readyz", nil).body == "ready\n" })
	u.sooner("invalidate", "--all")
	s.stop()

	empty = fillDisk(t, disk)
	s = u.serve()
	s.servesDegraded(question, "nearly full", disk)
	s.stop()
	empty()

	testenv.Must(t, syscall.Mount("", disk, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
	u.refused("read-only file system", "serve", "--socket", filepath.Join(disk, "sooner.sock"))
	u.serve().servesDegraded(question, "read-only file system", disk)
}

// This is a race that the store can only make narrow, so CI does not run it. Whoever wins, the store
// must reopen whole.
func TestADiskFilledDuringHeavyWrites(t *testing.T) {
	if *fills == 0 {
		t.Skip("needs -fills")
	}
	u, rng := newUser(t), rand.New(rand.NewPCG(1, 2))
	disk := u.smallDisk("1g")
	k := &killTest{t: t}
	k.provider.Reply = func(c sim.Call) sim.Reply { return sim.Reply{Text: killAnswer(c.Question, c.N)} }
	u.useProvider(&k.provider)
	atOnce := func(t *testing.T, disk string) func() { // a disk that shrinks to what it holds
		var stat syscall.Statfs_t
		for shrunk := false; !shrunk; {
			testenv.Must(t, syscall.Statfs(disk, &stat))
			shrunk = syscall.Mount("", disk, "", syscall.MS_REMOUNT, fmt.Sprint("nr_blocks=", stat.Blocks-stat.Bfree)) == nil
		}
		return func() { testenv.Must(t, syscall.Mount("", disk, "", syscall.MS_REMOUNT, "size=1g")) }
	}
	for name, fill := range map[string]func(*testing.T, string) func(){"by writing": fillDisk, "in an instant": atOnce} {
		crashes := 0
		for range *fills {
			s := u.serve()
			for n := range killQuestions {
				testenv.Must(t, k.ask(s, n, "only-if-cached"))
			}
			equal(t, "/readyz", s.get("/readyz", nil).body, "ready\n")
			var writing sync.WaitGroup
			writing.Go(func() {
				for n := 0; k.ask(s, n%killQuestions, "no-cache") == nil; n++ {
				}
			})
			enough := k.provider.Count() + 300 + rng.IntN(500)
			testenv.Eventually(t, "writes", func() bool { return k.provider.Count() > enough })
			empty := fill(t, disk)
			select {
			case <-s.exited:
				crashes++
			case <-time.After(time.Second): // for compactions to run into it
				s.kill()
			}
			writing.Wait()
			empty()
		}
		t.Logf("filled %s: %d crashes in %d", name, crashes, *fills)
	}
}
