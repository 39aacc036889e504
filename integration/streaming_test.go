package integration

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines/engine"
)

// noise is a body in which any byte out of place shows.
func noise(size int) string {
	p := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size), byte(size >> 8)}).Read(p)
	return string(p)
}

func (b *broker) spoolEmpties() {
	b.t.Helper()
	eventually(b.t, "the spool is empty", func() bool {
		files, err := os.ReadDir(filepath.Join(b.path("mrb-data"), "spool"))
		check(b.t, err)
		return len(files) == 0
	})
}

// The engine writes each line only after the requester has read the one before.
func TestEachChunkArrivesAtOnce(t *testing.T) {
	t.Parallel()
	read := make(chan struct{})
	eachKind(t, "", func(w http.ResponseWriter, r *http.Request) {
		if name, value, ok := strings.Cut(r.Header.Get("Answer-With"), ": "); ok {
			w.Header().Set(name, value)
		}
		for range 3 {
			w.(http.Flusher).Flush()
			select {
			case <-read:
			case <-r.Context().Done():
			}
			fmt.Fprint(w, "data\n")
		}
	}, func(t *testing.T, b *broker) {
		for _, header := range []string{
			"Content-Type: text/event-stream", "Content-Type: text/event-stream; charset=utf-8", "Content-Type: application/x-ndjson",
			"Content-Length: 15", "Transfer-Encoding: identity", // which makes net/http end the body by closing
		} {
			for _, version := range []string{"1.0", "1.1"} {
				_, body := b.raw("GET /apps/app HTTP/" + version + "\r\nHost: h\r\nAnswer-With: " + header + "\r\n\r\n").begin("GET")
				lines := bufio.NewScanner(body)
				for range 3 {
					read <- struct{}{}
					equal(t, header, lines.Scan() && lines.Text() == "data", true)
				}
				equal(t, "the end", lines.Scan(), false)
				check(t, lines.Err())
			}
		}
	})
}

func TestCommandOutputStreams(t *testing.T) {
	t.Parallel()
	b := start(t, `
		[APPLICATIONS_LIST]
		app = sh -c "echo first; until test -e read; do sleep 0.02; done; echo second",,,,1
		[APPLICATION app]
		Kind = command
		Stream = Y`)
	_, body := b.raw(requestHead("GET /apps/app")).begin("GET")
	lines := bufio.NewScanner(body)
	equal(t, "first", lines.Scan() && lines.Text() == "first", true)
	b.write("read", "")
	equal(t, "second", lines.Scan() && lines.Text() == "second", true)
}

func TestBrokenReplyNeverLooksComplete(t *testing.T) {
	t.Parallel()
	eachKind(t, "", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/chunked" {
			w.Header().Set("Content-Length", "100")
		}
		fmt.Fprint(w, "the start")
		w.(http.Flusher).Flush()
		if r.URL.Path != "/short" {
			panic(http.ErrAbortHandler)
		}
	}, func(t *testing.T, b *broker) {
		for _, program := range []string{"chunked", "sized", "short"} {
			for _, version := range []string{"1.0", "1.1"} {
				c := b.raw("GET /apps/app/" + program + " HTTP/" + version + "\r\nHost: h\r\n\r\n")
				resp, err := http.ReadResponse(c.in, nil)
				if err == nil { // a reset may overtake the head
					_, err = io.ReadAll(resp.Body)
					resp.Body.Close()
				}
				if err == nil || os.IsTimeout(err) {
					t.Errorf("%s over HTTP/%s ended with %v", program, version, err)
				}
				equal(t, "status", b.lastLogged("app").Status, api.Failed)
			}
		}
	})
}

func TestRequesterMayLeaveOnceItHasTheWholeReply(t *testing.T) {
	t.Parallel()
	b, s := start(t, "BrokerTimeout = 200ms"), newTurnstile(t)
	b.joinEngine(engine.Options{}, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "4")
		fmt.Fprint(w, "done")
		w.(http.Flusher).Flush()
		s.serve(discarding{w}, r)
	})
	id := b.get("app/tidy", api.HeaderContext, "new").ok(t).header.Get(api.HeaderContext)
	tidying := s.next("/tidy")
	b.get("app/free").fails(t, api.AppInUse, api.NeverStarted) // meanwhile the broker sees the first leave
	check(t, tidying.Context().Err())
	tidying.release()
	equal(t, "status", b.lastLogged("app").Status, api.Completed)
	b.get("app/free", api.HeaderContext, id).ok(t)
}

type discarding struct{ http.ResponseWriter }

func (discarding) Write(p []byte) (int, error) { return len(p), nil }

func TestRepliesThatOverlapTheirRequests(t *testing.T) {
	t.Parallel()
	eachKind(t, "", echoBody, func(t *testing.T, b *broker) {
		var callers sync.WaitGroup
		for caller := range 6 {
			callers.Go(func() {
				for i := range 25 {
					body := noise((caller*25 + i) * (caller*25 + i) * 23)
					if r, err := send(t.Context(), "POST", b.outside("/apps/app"), strings.NewReader(body)); err != nil || r.body != body {
						t.Errorf("sent %d bytes, and got %d with status %d: %v", len(body), len(r.body), r.status, err)
					}
				}
			})
		}
		callers.Wait()
	})
}

func TestRequesterThatStopsReading(t *testing.T) {
	t.Parallel()
	var written atomic.Int64
	eachKind(t, "CommTimeout = 1", func(w http.ResponseWriter, r *http.Request) {
		for block := make([]byte, 32<<10); r.URL.Path == "/endless"; written.Add(int64(len(block))) {
			if _, err := w.Write(block); err != nil {
				return
			}
		}
	}, func(t *testing.T, b *broker) {
		written.Store(0)
		b.raw(requestHead("GET /apps/app/endless")).begin("GET")
		b.get("app/small").ok(t)
		equal(t, "why it ended", b.lastLogged("app").Error.Code, api.RequesterGone)
		if n := written.Load(); n > 40<<20 {
			t.Errorf("the engine wrote %d bytes, which is more than sockets hold", n)
		}
	})
}

func TestLargeBodiesWaitOnDisk(t *testing.T) {
	t.Parallel()
	const size = 24 << 20
	b := start(t, "MaxRequestSize = 24M\nBrokerTimeout = 0\n[STORE]\nMaxSize = 108M")
	b.joinEngine(engine.Options{Threads: 5}, func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, n)
	})
	b.api("POST", "/api/applications/app/pause", "").ok(t)
	before, body := b.residentPeak(), strings.Repeat("x", size)
	var uploads []*rawConn
	for range 4 {
		uploads = append(uploads, b.raw(requestHead("POST /apps/app", fmt.Sprint("Content-Length: ", size))))
		uploads[len(uploads)-1].say(body)
	}
	b.queued("app", 4, 0)
	contains(t, b.post("app", body[:2<<20]).fails(t, api.StoreFull, api.NeverStarted).Detail, "MaxSize")
	b.api("POST", "/api/applications/app/resume", "").ok(t)
	equal(t, "a small request beside them", b.post("app", "four").ok(t).body, "4")
	for _, c := range uploads {
		equal(t, "bytes that arrived", c.reply().ok(t).body, strconv.Itoa(size))
	}
	if grown := b.residentPeak() - before; grown > size && !underRace() {
		t.Errorf("the broker grew by %d bytes", grown)
	}
	b.spoolEmpties()
}

// residentPeak is the most memory that the broker has held, as far as the system says.
func (b *broker) residentPeak() (peak int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.cmd.Process.Pid))
	for line := range strings.Lines(string(status)) {
		if f := strings.Fields(line); len(f) > 1 && (f[0] == "VmHWM:" || f[0] == "VmRSS:") {
			kb, _ := strconv.Atoi(f[1])
			peak = max(peak, kb<<10)
		}
	}
	return peak
}

func TestRequesterTimeoutDoesNotCutAStream(t *testing.T) {
	t.Parallel()
	eachKind(t, "RequesterTimeout = 1", func(w http.ResponseWriter, _ *http.Request) {
		w.(http.Flusher).Flush()
		time.Sleep(1100 * time.Millisecond)
		fmt.Fprint(w, "late")
	}, func(t *testing.T, b *broker) {
		equal(t, "body", b.get("app").ok(t).body, "late")
	})
}
