package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"time"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/client"
)

const (
	maxConcurrency   = 10000
	maxBenchSize     = 64 << 20
	benchGrace       = 10 * time.Second // for what is in flight when the time is up
	untimed          = 365 * 24 * time.Hour
	progressInterval = 500 * time.Millisecond
)

// workload tells b what each caller repeats. Closing link ends it.
type workload func(b *bench, link *client.Client, target string, body []byte) error

// benchResult is the output of 'mrb bench --json'. Rate and times count successes only.
type benchResult struct {
	Target      string  `json:"target"`
	Concurrency int     `json:"concurrency"`
	Size        int     `json:"size"`
	Seconds     float64 `json:"seconds"`
	Completed   uint64  `json:"completed"`
	Rate        float64 `json:"rate"`
	Errors      uint64  `json:"errors"`
	FirstError  string  `json:"first_error,omitempty"`
	P50MS       float64 `json:"p50_ms"`
	P99MS       float64 `json:"p99_ms"`
	MaxMS       float64 `json:"max_ms"`
}

func (c *cli) benchCommand() *cobra.Command {
	return parent(&cobra.Command{Use: "bench", Short: "Measure a broker's rate and latency"},
		c.benchCallCommand(), c.benchSubmitCommand(), c.benchPublishCommand())
}

// benchAction gives cmd the flags and the work that all benchmarks share.
func (c *cli) benchAction(cmd *cobra.Command, targetHelp string, dial func(context.Context) (*client.Client, error), load workload) *cobra.Command {
	var r benchResult
	var b bench
	length := duration{value: 10 * time.Second}
	cmd.Args = takes(0, 0)
	cmd.Flags().StringVar(&r.Target, "target", "", targetHelp)
	cmd.Flags().IntVarP(&r.Concurrency, "concurrency", "c", 64, "`N` callers, each of which waits for its reply")
	cmd.Flags().Var(&length, "duration", "how long to run")
	cmd.Flags().IntVar(&r.Size, "size", 128, "`BYTES` in each body")
	cmd.Flags().Func("count", "stop after `N` in all; only a --duration that is given then applies", func(text string) error { return parseCount(text, &b.most) })
	c.jsonFlag(cmd)
	return c.action(cmd, func(ctx context.Context, _ []string) error {
		switch {
		case r.Target == "":
			return usageError("--target is missing")
		case r.Concurrency < 1 || r.Concurrency > maxConcurrency:
			return usageError("--concurrency must be from 1 to %d", maxConcurrency)
		case r.Size < 0 || r.Size > maxBenchSize:
			return usageError("--size must be from 0 to %d", maxBenchSize)
		case length.value == 0:
			return usageError("--duration must be more than 0")
		case b.most > 0 && !length.given:
			length.value = untimed
		}
		shareCores()
		link, err := dial(ctx)
		if err != nil {
			return err
		}
		defer link.Close()
		b.callers = make([]caller, r.Concurrency)
		if err := load(&b, link, r.Target, bytes.Repeat([]byte("x"), r.Size)); err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
		defer stop()
		c.runBench(ctx, &b, length.value, link)
		b.summarize(&r)
		return c.printBench(r)
	})
}

// runBench returns when every caller has. An interrupt ends the run early, with its result.
func (c *cli) runBench(ctx context.Context, b *bench, length time.Duration, link *client.Client) {
	var progress <-chan time.Time
	if isTerminal(c.stderr) {
		progress = time.Tick(progressInterval)
		defer fmt.Fprint(c.stderr, "\r\x1b[K")
	}
	b.start = time.Now()
	b.end.Store(int64(length))
	done := make(chan struct{})
	go func() {
		defer close(done)
		b.run()
	}()
	interrupted, overdue := ctx.Done(), time.After(length+benchGrace)
	for {
		select {
		case <-done:
			return
		case <-interrupted:
			b.end.Store(0)
			interrupted, overdue = nil, time.After(time.Second)
		case <-overdue:
			b.fail(errors.New("replies were still missing after the run had ended"))
			link.Close()
		case <-progress:
			completed, failed := b.counts()
			elapsed := time.Since(b.start)
			fmt.Fprintf(c.stderr, "\r\x1b[K%s: %d done, %.0f/s, %d errors", elapsed.Round(time.Second), completed, float64(completed)/elapsed.Seconds(), failed)
		}
	}
}

func (c *cli) printBench(r benchResult) error {
	err := c.printRecord(r, []row{
		{"Rate", fmt.Sprintf("%.0f/s", r.Rate)},
		{"Completed", fmt.Sprintf("%d in %.1fs, by %s with %s each", r.Completed, r.Seconds, plural(r.Concurrency, "caller"), plural(r.Size, "byte"))},
		{"Errors", r.Errors},
		{"p50", milliseconds(r.P50MS)}, {"p99", milliseconds(r.P99MS)}, {"Longest", milliseconds(r.MaxMS)},
	})
	if err == nil && r.Errors > 0 {
		err = fmt.Errorf("%d of %d failed; the first: %s", r.Errors, r.Errors+r.Completed, r.FirstError)
	}
	return err
}
