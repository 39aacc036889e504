// Package command makes an engine of any program: it runs it once for each request.
//
// The body comes on stdin, or in the file {input}; the rest of the request comes in
// CGI variables, and none of it on the command line. The reply is stdout, or the
// file {output}. {tmp} is a folder for this run alone.
package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines/engine"
)

// HeaderExitCode holds the exit code of a run that failed: 128 plus its number for a signal.
const HeaderExitCode = "Mrb-Exit-Code"

// Options says what to run.
type Options struct {
	Command       []string      // the program and its arguments, which may hold placeholders
	ContentType   string        // of the reply; guessed if empty, but never as HTML
	Stream        bool          // send stdout as it comes, and not only after exit code 0
	MaxRunTime    time.Duration // ends a run; 0 is no limit
	MaxOutputSize int64         // of stdout that is held; more ends the run. 0 is no limit
	Stderr        io.Writer     // gets whole lines, from many goroutines; os.Stderr if nil
}

type handler struct {
	Options
	path                string
	env                 []string
	hasInput, hasOutput bool
	needsFolder         bool
}

// Handler returns the handler that runs the command. It fails if the program cannot be found.
// It first removes the folders of runs whose engine was killed.
func Handler(opts Options) (engine.Handler, error) {
	if len(opts.Command) == 0 {
		return nil, errors.New("there is no command to run")
	}
	path, err := exec.LookPath(opts.Command[0])
	if err != nil {
		return nil, fmt.Errorf("the command cannot be run: %w", err)
	}
	if opts.Stderr == nil {
		opts.Stderr = os.Stderr
	}
	h := &handler{Options: opts, path: path, env: inherited(os.Environ())}
	h.hasInput, h.hasOutput = holds(opts.Command, inputPlaceholder), holds(opts.Command, outputPlaceholder)
	h.needsFolder = h.hasInput || h.hasOutput || holds(opts.Command, tmpPlaceholder)
	if h.hasOutput && opts.Stream {
		return nil, errors.New("a reply from {output} cannot be streamed; write to stdout, or turn streaming off")
	}
	if h.needsFolder {
		removeAbandoned(opts.Stderr)
	}
	return h.serve, nil
}

func (h *handler) serve(w *engine.Reply, r *engine.Request) {
	env, err := environment(r, h.env)
	if err != nil {
		answer(w, http.StatusBadRequest, err.Error())
		return
	}
	if err := h.reply(w, r, &exec.Cmd{Path: h.path, Args: h.Command, Env: env}); err != nil {
		w.Abort(err)
	}
}

func (h *handler) reply(w *engine.Reply, r *engine.Request, cmd *exec.Cmd) error {
	log := requestLog{h.Stderr, r.ID}
	out := &output{reply: w, contentType: h.ContentType, stream: h.Stream, limit: h.MaxOutputSize}
	defer out.discard()
	job := run{cmd: cmd, stdout: out.take, stderr: log.take}
	if r.Size > 0 && !h.hasInput {
		job.stdin = r
	}
	if h.hasOutput {
		job.stdout = log.take
	}

	var dir folder
	if h.needsFolder {
		var err error
		if dir, err = newFolder(); err != nil {
			return err
		}
		defer func() {
			if err := dir.remove(); err != nil {
				log.line([]byte(err.Error()))
			}
		}()
		cmd.Args = dir.expand(cmd.Args)
	}
	if h.hasInput {
		if err := dir.writeInput(r); err != nil {
			return err
		}
	}

	ctx, cancel := h.limit(r.Context())
	defer cancel()
	switch err := job.do(ctx); {
	case err != nil:
		return err
	case !cmd.ProcessState.Success():
		return fail(w, cmd.ProcessState, out.begun)
	case h.hasOutput:
		return out.sendFile(dir.output())
	}
	return out.send()
}

func (h *handler) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	if h.MaxRunTime <= 0 {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, h.MaxRunTime,
		api.Interrupted(api.RunTimeLimit, "the command was killed after MaxRunTime (%s); raise that if it needs longer", h.MaxRunTime))
}

// fail answers for a run that did not succeed or, if the reply has begun, returns why it breaks off.
func fail(w *engine.Reply, state *os.ProcessState, begun bool) error {
	code := state.ExitCode()
	reason := fmt.Sprintf("the command failed with exit code %d", code)
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		code = 128 + int(status.Signal())
		reason = fmt.Sprintf("the command failed with exit code %d (%s)", code, state)
	}
	if begun {
		return errors.New(reason)
	}
	w.Header.Add(HeaderExitCode, strconv.Itoa(code))
	answer(w, http.StatusInternalServerError, reason)
	return nil
}

func answer(w *engine.Reply, status int, text string) {
	w.Status = status
	w.Header.Add("Content-Type", plainText)
	fmt.Fprintln(w, text)
}
