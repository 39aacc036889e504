package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
	"github.com/mrb-broker/mrb/internal/secure"
)

// The exit codes.
const (
	exitOK = iota
	exitFailed
	exitUsage
	exitUnreachable
	exitDenied
	exitConfig
	exitNotFound
	exitBusy
	exitUnknown
	exitNotYet
)

const exitCodesHelp = `Exit codes:
  0  success
  1  the operation failed, or the engine's reply was not 2xx
  2  wrong usage
  3  no broker answers
  4  wrong password, or not allowed
  5  the configuration is invalid
  6  no such application, engine, request, context, queue or transaction
  7  the broker is busy, or its store is full or closed; it is safe to send again
  8  the request timed out or its engine was lost; it may have run
  9  the request has not ended yet, or no message is ready`

// exitError is an error with its exit code.
type exitError struct {
	code int
	error
}

func (e exitError) Unwrap() error { return e.error }

func usageError(format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf(format, args...)}
}

func exitCode(err error) int {
	if e, ok := errors.AsType[exitError](err); ok {
		return e.code
	}
	if errors.Is(err, client.ErrNoAnswer) {
		return exitUnreachable
	}
	if _, ok := errors.AsType[*client.PendingError](err); ok {
		return exitNotYet
	}
	e, ok := errors.AsType[*api.Error](err)
	if !ok {
		return exitFailed
	}
	switch e.Code {
	case api.BadRequest:
		return exitUsage
	case api.Authentication, api.AccessDenied:
		return exitDenied
	case api.ConfigInvalid:
		return exitConfig
	case api.AppNotFound, api.ContextNotFound, api.NotFound:
		return exitNotFound
	case api.AppInUse, api.QueueLimit, api.ContextLimit, api.SpoolFull, api.ShuttingDown, api.StoreFull, api.StoreUnavailable,
		api.LoginUnavailable, api.AuditUnavailable, api.RequestTimeout, api.RunTimeLimit, api.EngineLost, api.EngineFailed:
		if e.Outcome == api.NeverStarted {
			return exitBusy
		}
		return exitUnknown
	case api.LinkError:
		if e.Outcome == api.NeverStarted { // such as the wrong port
			return exitUnreachable
		}
		return exitUnknown
	}
	return exitFailed
}

// report tells of err and of what to do next, and returns the exit code.
func (c *cli) report(err error, command string) int {
	code := exitCode(err)
	problem, fromBroker := errors.AsType[*api.Error](err)
	if fromBroker && c.json {
		_ = c.printJSON(problem) // stderr tells it too
	} else if pending, ok := errors.AsType[*client.PendingError](err); ok && c.json {
		_ = c.printJSON(pending.Accepted)
	}
	text := err.Error()
	if fromBroker && problem.Code == api.ConfigInvalid {
		text = fmt.Sprintf("%v:\n%s", problem.Code, problem.Detail) // a line for each fault
	}
	fmt.Fprintln(c.stderr, "mrb:", printableLines(text))
	switch {
	case code == exitUsage && !fromBroker:
		c.note("See '%s --help'.", command)
	case code == exitUnreachable && !errors.Is(err, secure.ErrHandshake):
		c.note("Start one with 'mrb serve', or name its host and BrokerPort with --broker or $MRB_BROKER.")
	case code == exitDenied && c.password == "":
		c.note("No password was given; set $MRB_PASSWORD.")
	case code == exitDenied && c.user == "" && strings.HasSuffix(command, " call"):
		c.note("A call sends $MRB_PASSWORD only with --user.")
	case code == exitDenied:
		c.note("Check the password. Controls need PasswordSupervisor; reading also takes PasswordQuery.")
	}
	return code
}
