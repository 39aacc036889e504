// Command go-engine is a native engine that counts the words in a request's body.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"log"
	"net/http"
	"os/signal"
	"syscall"

	"github.com/mrb-broker/mrb/engines/engine"
)

func main() {
	if err := serve(); err != nil {
		log.Fatal(err)
	}
}

// serve finishes the running requests after a signal, and then returns.
func serve() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	return engine.Serve(ctx, count, engine.Options{Threads: 4})
}

// count reads the body as a stream, so its size does not matter.
func count(w *engine.Reply, r *engine.Request) {
	words, n := bufio.NewScanner(r), 0
	words.Split(bufio.ScanWords)
	for words.Scan() {
		n++
	}
	answer := map[string]any{"words": n}
	if err := words.Err(); err != nil {
		w.Status, answer = http.StatusBadRequest, map[string]any{"error": err.Error()}
	}
	w.Header.Add("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer) // it fails only if the requester has left
}
