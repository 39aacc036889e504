package main

import (
	"bytes"
	"fmt"
	"net/http"

	"github.com/mrb-broker/mrb/engines/engine"
)

// echo is the benchmarks' engine, so without a query it allocates nothing.
func echo(w *engine.Reply, r *engine.Request) {
	if text := r.Query().Get("sleep"); text != "" {
		var delay duration
		if err := delay.Set(text); err != nil {
			w.Status = http.StatusBadRequest
			w.Header.Add("Content-Type", "text/plain; charset=utf-8")
			fmt.Fprintln(w, "sleep:", err)
			return
		}
		if err := sleep(r.Context(), delay.value); err != nil {
			w.Abort(err)
			return
		}
	}
	for name, value := range r.Header.All() {
		if bytes.EqualFold(name, []byte("Content-Type")) {
			w.Header = append(append(append(w.Header, "Content-Type: "...), value...), "\r\n"...)
			break
		}
	}
	if _, err := r.WriteTo(w); err != nil {
		w.Abort(err)
	}
}
