//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A process is a server, or the benchmark itself.
type process struct {
	pids                 []int // with its descendants
	dir, socket, address string
	floor                bool // it caches nothing
}

// A recipe returns a server's command and variables. It may write files into the server's folder.
type recipe func(p *process) (command, env []string, err error)

// server starts a server the first time that it is asked for, and waits until ready says so. A server
// gets an empty home and none of the user's variables, so it has no key and no setting but ours.
func (b *benchmark) server(ctx context.Context, name string, ready func(*process) bool, r recipe) (*process, error) {
	if p := b.servers[name]; p != nil {
		return p, nil
	}
	dir, err := os.MkdirTemp(b.work, "")
	if err != nil {
		return nil, err
	}
	p := &process{dir: dir, socket: filepath.Join(dir, "socket")}
	if p.address, err = freeAddress(); err != nil {
		return nil, err
	}
	command, env, err := r(p)
	if err != nil {
		return nil, err
	}
	output, err := os.Create(filepath.Join(dir, "output"))
	if err != nil {
		return nil, err
	}
	defer output.Close()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, output, output
	cmd.Env = append(env, "HOME="+dir, "HTTPS_PROXY="+b.provider, "NO_PROXY=127.0.0.1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	running, exited := context.WithTimeout(ctx, patience)
	defer exited()
	reaped := make(chan struct{})
	go func() { _ = cmd.Wait(); exited(); close(reaped) }()
	b.stops = append(b.stops, func() {
		delete(b.servers, name)
		select {
		case <-reaped: // its id may be another's by now
		default:
			for _, pid := range family(cmd.Process.Pid) {
				_ = syscall.Kill(pid, syscall.SIGKILL) // it may have just ended
			}
			<-reaped
		}
	})
	for !ready(p) {
		if time.Sleep(20 * time.Millisecond); running.Err() != nil {
			said, _ := os.ReadFile(output.Name())
			return nil, fmt.Errorf("%s did not start:\n%s", name, said)
		}
	}
	p.pids, b.servers[name] = family(cmd.Process.Pid), p
	return p, nil
}

// stopFrom ends what was started after the first n.
func (b *benchmark) stopFrom(n int) {
	for len(b.stops) > n {
		last := len(b.stops) - 1
		b.stops[last]()
		b.stops = b.stops[:last]
	}
}

func freeAddress() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}

func (p *process) port() string {
	_, port, _ := net.SplitHostPort(p.address)
	return port
}

func listening(p *process) bool {
	conn, err := net.Dial("tcp", p.address)
	return err == nil && conn.Close() == nil
}

func answers(path string) func(*process) bool {
	return func(p *process) bool {
		res, err := (&http.Client{Timeout: time.Minute}).Get("http://" + p.address + path)
		return err == nil && res.Body.Close() == nil && res.StatusCode == http.StatusOK
	}
}

// stat returns zeros once the process has gone.
func stat(pid int) (parent, residentPages int) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if fields := bytes.Fields(text[bytes.LastIndexByte(text, ')')+1:]); len(fields) > 21 {
		parent, _ = strconv.Atoi(string(fields[1]))
		residentPages, _ = strconv.Atoi(string(fields[21]))
	}
	return parent, residentPages
}

func family(root int) []int {
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			parent, _ := stat(pid)
			children[parent] = append(children[parent], pid)
		}
	}
	pids := []int{root}
	for i := 0; i < len(pids); i++ {
		pids = append(pids, children[pids[i]]...)
	}
	return pids
}

// cpu is the time that the process and its descendants have run, in user and kernel mode.
func (p *process) cpu() (sum time.Duration) {
	for _, pid := range p.pids {
		var t unix.Timespec
		_ = unix.ClockGettime(int32(^pid<<3|2), &t) // as clock_getcpuclockid makes it; a dead server fails its requests
		sum += time.Duration(t.Nano())
	}
	return sum
}

// settledCPU first waits for what the process does after answering, such as writing to disk.
func (p *process) settledCPU() time.Duration {
	const pause = 10 * time.Millisecond
	now := p.cpu()
	for range 300 {
		time.Sleep(pause)
		before := now
		if now = p.cpu(); now-before < pause/20 {
			break
		}
	}
	return now
}

func (p *process) resident() (size int) {
	for _, pid := range p.pids {
		_, pages := stat(pid)
		size += pages * os.Getpagesize()
	}
	return size
}
