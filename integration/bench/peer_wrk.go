package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	neturl "net/url"
	"os"
	"strconv"
	"time"
)

const (
	wrkThreads = "wrk threads"
	wrkMark    = "summary "
)

// wrkScript has no function that runs for each request, so it costs nothing.
const wrkScript = `wrk.method = "POST"
wrk.headers["Content-Type"] = "application/octet-stream"
wrk.body = string.rep("x", %d)

function done(summary, latency)
  local e = summary.errors
  print(string.format('` + wrkMark + `{"requests":%%d,"us":%%d,"p99_us":%%d,"status":%%d,"socket":%%d}',
    summary.requests, summary.duration, latency:percentile(99), e.status, e.connect + e.read + e.write + e.timeout))
end
`

// runWrk POSTs to an echo at url, which may hold a user and a password.
func runWrk(s *scope, w work, set settings, url string) (result, error) {
	// wrk reads no body and takes a redirect for a success, so look at one reply first.
	reply, _, err := fetch(s, http.MethodPost, url, w.body())
	if err == nil {
		err = w.checkEcho(http.StatusOK, len(reply))
	}
	if err != nil {
		return result{}, err
	}
	if s.tls != nil {
		w.duration += time.Second // its handshakes are part of the run, and would fill a short one
	}
	// Its own duration is in whole seconds, but it also reports when it is interrupted.
	ctx, cancel := context.WithTimeout(s.ctx, max(w.duration, 100*time.Millisecond))
	defer cancel()
	cmd := s.command(ctx, 0, "wrk", "--threads", strconv.Itoa(min(set[wrkThreads], w.callers)), "--connections", strconv.Itoa(w.callers),
		"--duration", strconv.Itoa(int(w.duration.Seconds())+2), "--script", s.write("post.lua", wrkScript, w.size), url)
	if u, _ := neturl.Parse(url); u.User != nil { // fetch has parsed it
		cmd.Args = append(cmd.Args, "--header", "Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte(u.User.String())))
	}
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	text, err := output(cmd)
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return result{}, err
	}
	return parseWrk(text)
}

func parseWrk(text []byte) (result, error) {
	var summary struct {
		Requests, Status, Socket int
		US                       float64
		P99                      float64 `json:"p99_us"`
	}
	_, line, _ := bytes.Cut(text, []byte("\n"+wrkMark))
	switch err := json.Unmarshal(line, &summary); {
	case err != nil:
		return result{}, fmt.Errorf("wrk printed no summary: %.200s", text)
	case summary.Status > 0 || summary.Socket > 0 || summary.Requests == 0:
		return result{}, fmt.Errorf("wrk had %d replies, %d of them failures, and %d socket errors", summary.Requests, summary.Status, summary.Socket)
	}
	return result{Completed: summary.Requests, Rate: float64(summary.Requests) / summary.US * 1e6, P99: summary.P99 / 1000}, nil
}
