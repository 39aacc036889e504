package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"sync/atomic"
	"time"
)

// programs answers with the request's body. The query adds steps, in this order:
//
//	note=F    append the URI to the file F
//	print=T   print T
//	sleep=D   wait for D
//	gate=F    wait until the file F exists
//	deaf      go on waiting when the request is cancelled
//	exit=N    end the process
//	status=N  answer with this status
//
// The program /show answers with the request and the engine's environment as JSON.
// While the file NAME.broken exists, for the engine's -name, every answer is 503.
type programs struct {
	name    string
	running atomic.Int32
}

func (p *programs) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h, query := w.Header(), r.URL.Query()
	h.Set("Engine-Name", p.name)
	h.Set("Engine-Pid", strconv.Itoa(os.Getpid()))
	h.Set("Engine-Running", strconv.Itoa(int(p.running.Add(1))))
	defer p.running.Add(-1)
	if exists(p.name + ".broken") {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	if query.Has("note") {
		note(query.Get("note"), r.RequestURI)
	}
	if query.Has("print") {
		fmt.Println(query.Get("print"))
	}
	if !wait(r) {
		log.Print("cancelled: ", r.RequestURI)
		return
	}
	if code, err := strconv.Atoi(query.Get("exit")); err == nil {
		os.Exit(code) //nolint:gocritic // it is meant to be a crash
	}
	_ = http.NewResponseController(w).EnableFullDuplex() // a native engine always is
	if status, err := strconv.Atoi(query.Get("status")); err == nil {
		w.WriteHeader(status)
	}
	if r.URL.Path == "/show" {
		body, _ := io.ReadAll(r.Body)
		_ = json.NewEncoder(w).Encode(map[string]any{
			"Method": r.Method, "URI": r.RequestURI, "Host": r.Host, "Header": r.Header, "Body": string(body),
			"Env": os.Environ(), "Args": os.Args[1:], "UID": os.Getuid(),
		})
		return
	}
	_, _ = io.Copy(w, r.Body)
}

// wait reports false if the request was cancelled first.
func wait(r *http.Request) bool {
	query, cancelled := r.URL.Query(), r.Context().Done()
	if query.Has("deaf") {
		cancelled = nil
	}
	pause, _ := time.ParseDuration(query.Get("sleep"))
	for ; pause > 0 || query.Has("gate") && !exists(query.Get("gate")); pause = 0 {
		select {
		case <-cancelled:
			return false
		case <-time.After(max(pause, 2*time.Millisecond)):
		}
	}
	return true
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}

func note(file, line string) {
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		log.Fatal(err)
	}
	defer f.Close()
	fmt.Fprintln(f, line)
}
