// Command testengine is an engine that does what its flags and each request's
// query tell it. It is a native engine or, with -port, an HTTP server.
package main

import (
	"context"
	"flag"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/mrb-broker/mrb/engines/engine"
)

func main() {
	var opts engine.Options
	port := flag.String("port", "", "serve HTTP on this port")
	boot := flag.Duration("boot", 0, "time to start")
	idle := flag.Duration("idle", 0, "close idle HTTP connections after this time")
	name := flag.String("name", "", "what Engine-Name says")
	relay := flag.String("relay", "", "pass every request on to the server at this URL")
	flag.IntVar(&opts.Threads, "threads", 1, "")
	flag.IntVar(&opts.MaxThreads, "max-threads", 0, "")
	flag.IntVar(&opts.Priority, "priority", 0, "")
	flag.StringVar(&opts.Host, "host", "", "")
	flag.Parse()

	time.Sleep(*boot)
	var handler http.Handler = &programs{name: *name}
	if to, err := url.ParseRequestURI(*relay); err == nil {
		handler = httputil.NewSingleHostReverseProxy(to)
	}
	if *port != "" {
		server := http.Server{Addr: "127.0.0.1:" + *port, Handler: handler, IdleTimeout: *idle}
		log.Fatal(server.ListenAndServe())
	}
	opts.OnContextEnd = func(id string) { log.Print("context ended: ", id) }
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	if err := engine.Serve(ctx, engine.HTTP(handler), opts); err != nil {
		log.Print(err)
		os.Exit(1)
	}
}
