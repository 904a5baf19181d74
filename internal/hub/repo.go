package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// stallTimeout is how long the hub may send nothing. Tests shorten it.
var stallTimeout = 30 * time.Second

var (
	errStalled = errors.New("the connection stalled")
	gitHash    = regexp.MustCompile(`^[0-9a-f]{40}$`)
	sha256Hash = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// repo is one model on the hub.
type repo struct {
	url      *url.URL
	revision string // "main" until the hub names its commit, so that all files are of one version
	token    string
	client   *http.Client
}

// file is what the hub declares about one file of a repo.
type file struct {
	name   string
	size   int64
	digest string // in hex: SHA-256 for a large file, git's blob hash for a small one
}

// refusal is an answer from the hub that asking again will not change.
type refusal struct{ error }

func newRepo(name string) (*repo, error) {
	endpoint, err := url.Parse(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, errors.New("HF_ENDPOINT is not an http or https URL")
	}
	return &repo{
		url:      endpoint.JoinPath(name),
		revision: "main",
		token:    strings.TrimSpace(os.Getenv("HF_TOKEN")),
		client: &http.Client{
			// Sizes and ranges count the file's own bytes, so compression is off.
			Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableCompression: true},
			CheckRedirect: checkRedirect,
		},
	}, nil
}

func checkRedirect(req *http.Request, via []*http.Request) error {
	// The hub describes a large file in the redirect itself; the CDN behind it knows no digest.
	if req.Method == http.MethodHead && req.Response.Header.Get("X-Linked-Size") != "" {
		return http.ErrUseLastResponse
	}
	if len(via) >= 10 {
		return refusal{errors.New("too many redirects")}
	}
	// net/http would pass the token on to subdomains, other ports and plain HTTP.
	if first := via[0].URL; req.URL.Scheme != first.Scheme || req.URL.Host != first.Host {
		req.Header.Del("Authorization")
	}
	return nil
}

// stat asks for a file's size and digest.
func (r *repo) stat(ctx context.Context, name string) (file, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, stallTimeout, errStalled)
	defer cancel()
	resp, err := r.request(ctx, http.MethodHead, name, 0)
	if err != nil {
		return file{}, err
	}
	resp.Body.Close()
	h := resp.Header
	size, err := strconv.ParseInt(cmp.Or(h.Get("X-Linked-Size"), h.Get("Content-Length")), 10, 64)
	digest := strings.Trim(strings.TrimPrefix(cmp.Or(h.Get("X-Linked-Etag"), h.Get("Etag")), "W/"), `"`)
	if err != nil || size < 0 || !gitHash.MatchString(digest) && !sha256Hash.MatchString(digest) {
		return file{}, refusal{fmt.Errorf("%s declares no size and checksum for %s, as a Hugging Face hub would", r.url.Host, name)}
	}
	if commit := h.Get("X-Repo-Commit"); gitHash.MatchString(commit) {
		r.revision = commit
	}
	return file{name, size, digest}, nil
}

// copy writes f from offset onwards to w.
func (r *repo) copy(ctx context.Context, w io.Writer, f file, offset int64) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	defer watchdog.Stop()
	resp, err := r.request(ctx, http.MethodGet, f.name, offset)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body := io.TeeReader(resp.Body, tally(func(int) { watchdog.Reset(stallTimeout) }))
	if resp.StatusCode != http.StatusPartialContent { // a mirror may ignore the range
		_, err = io.CopyN(io.Discard, body, offset)
	}
	if err == nil {
		_, err = io.CopyN(w, body, f.size-offset)
	}
	if err != nil {
		return fmt.Errorf("download of %s cut short: %w", f.name, err)
	}
	return nil
}

func (r *repo) request(ctx context.Context, method, name string, offset int64) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, r.url.JoinPath("resolve", r.revision, name).String(), nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", "sooner")
	if r.token != "" {
		req.Header.Set("Authorization", "Bearer "+r.token)
	}
	if offset > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	resp, err := r.client.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		// Its text would quote the CDN's long signed URL.
		return nil, fmt.Errorf("get %s from %s: %w", name, r.url.Host, failed.Err)
	} else if err != nil {
		return nil, err
	}
	if resp.StatusCode < 400 {
		return resp, nil
	}
	resp.Body.Close()
	err = fmt.Errorf("%s answered %s for %s", r.url.Host, resp.Status, name)
	switch code := resp.StatusCode; {
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return nil, refusal{fmt.Errorf("%w: the name is wrong, or the model needs a valid HF_TOKEN", err)}
	case code == http.StatusNotFound:
		return nil, refusal{fmt.Errorf("%w: there is no such folder here, nor a sentence-transformers model with that file there", err)}
	case code < 500 && code != http.StatusTooManyRequests:
		return nil, refusal{err}
	}
	return nil, err
}

// tally is a writer that reports the length of each write.
type tally func(n int)

func (t tally) Write(p []byte) (int, error) {
	t(len(p))
	return len(p), nil
}
