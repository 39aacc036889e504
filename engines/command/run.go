package command

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"

	"github.com/mrb-broker/mrb/engines/process"
)

// run is one run of the command. It has pipes of its own: those of os/exec either wait
// for every child that holds them or, with WaitDelay, drop what a slow requester has not read.
type run struct {
	cmd            *exec.Cmd
	stdin          io.Reader             // nil for none
	stdout, stderr func(io.Reader) error // each reads to the end; an error kills the run

	childEnds, ownEnds []*os.File
}

// do returns once the command has exited, its children are killed and its output is
// read. An exit code is no error; if the run was killed, the error is the cause.
func (r *run) do(ctx context.Context) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	kill := process.Contain(r.cmd)
	feed, stdout, stderr, err := r.start()
	defer closeAll(r.ownEnds)
	if err != nil {
		return fmt.Errorf("start the command: %w", err)
	}

	var pumps sync.WaitGroup
	defer pumps.Wait()
	if feed != nil {
		defer feed.Close() // frees a write that the command has ignored
		pumps.Go(func() {
			// A body that broke off must not look whole, so it gets no end: the command is being killed.
			if _, err := io.Copy(feed, r.stdin); err == nil {
				feed.Close()
			}
		})
	}
	pumps.Go(func() { stdout.pump(r.stdout, abort) })
	pumps.Go(func() { stderr.pump(r.stderr, abort) })

	spare := context.AfterFunc(ctx, kill)
	err = r.cmd.Wait()
	killed := !spare()
	kill()
	stdout.finish()
	stderr.finish()
	if killed {
		return context.Cause(ctx)
	}
	if r.cmd.ProcessState == nil {
		return fmt.Errorf("wait for the command: %w", err)
	}
	return cmp.Or(stdout.err, stderr.err)
}

func (r *run) start() (feed *os.File, stdout, stderr *outlet, err error) {
	defer func() { closeAll(r.childEnds) }()
	if r.stdin != nil {
		var end *os.File
		if end, feed, err = os.Pipe(); err != nil {
			return nil, nil, nil, err
		}
		r.cmd.Stdin = end
		r.childEnds, r.ownEnds = append(r.childEnds, end), append(r.ownEnds, feed)
	}
	if stdout, err = r.newOutlet(&r.cmd.Stdout); err != nil {
		return nil, nil, nil, err
	}
	if stderr, err = r.newOutlet(&r.cmd.Stderr); err != nil {
		return nil, nil, nil, err
	}
	return feed, stdout, stderr, r.cmd.Start()
}

func (r *run) newOutlet(stream *io.Writer) (*outlet, error) {
	own, end, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	*stream = end
	r.childEnds, r.ownEnds = append(r.childEnds, end), append(r.ownEnds, own)
	return &outlet{file: own, done: make(chan struct{})}, nil
}

func closeAll(files []*os.File) {
	for _, f := range files {
		f.Close()
	}
}

// outlet is our end of the command's stdout or stderr. It ends with what the command
// wrote before it exited, even if a child that left its group still holds the pipe.
type outlet struct {
	file *os.File
	done chan struct{} // closed when pump has returned
	err  error
	late int // bytes read after the command's exit
}

func (o *outlet) pump(take func(io.Reader) error, abort func(error)) {
	defer close(o.done)
	if o.err = take(o); o.err != nil {
		abort(o.err)
	}
}
