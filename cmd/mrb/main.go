// Command mrb is the broker, its engines and its command line in one program.
package main

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
)

func main() {
	args := os.Args[1:]
	if name := strings.ToLower(filepath.Base(os.Args[0])); strings.TrimSuffix(name, ".exe") == "mgrqcmdl" {
		args = append([]string{"cmdl"}, args...)
	}
	os.Exit(newCLI(os.Stdin, os.Stdout, os.Stderr).run(context.Background(), args))
}

// untilSignal returns the context of a long-running command, which SIGTERM or SIGINT ends.
// It also keeps a broken stdout or stderr from killing the process: by catching
// SIGPIPE, since children would inherit ignoring it.
func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
}
