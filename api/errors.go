// Package api holds what the broker, requesters and engines share: error codes,
// headers and the JSON views of the HTTP API.
package api

import (
	"errors"
	"fmt"
)

// Code identifies one of the broker's own errors. It is an error itself, so
// that errors.Is(err, api.QueueLimit) works.
type Code int

// Codes above -300 follow Magic's.
const (
	AppNotFound      Code = -103
	AppInUse         Code = -104
	RequestTimeout   Code = -110
	AccessDenied     Code = -133
	EngineLost       Code = -148
	Authentication   Code = -157
	ContextNotFound  Code = -197
	QueueLimit       Code = -198
	BadRequest       Code = -300
	RequestTooLarge  Code = -301
	HeaderTooLarge   Code = -302
	StartFailed      Code = -303
	FilterRefused    Code = -304
	RequestCleared   Code = -305
	RequesterGone    Code = -306
	RunTimeLimit     Code = -307
	ContextLimit     Code = -308
	SpoolFull        Code = -309
	ShuttingDown     Code = -310
	NotFound         Code = -311
	MethodNotAllowed Code = -312
	Conflict         Code = -313
	ConfigInvalid    Code = -314
	LinkError        Code = -315
	EngineFailed     Code = -316
	Internal         Code = -317
	StoreUnavailable Code = -318
	StoreFull        Code = -319
	StaleReceipt     Code = -320
	DeadLetter       Code = -321
	KeyReused        Code = -322
	LoginUnavailable Code = -323
	AuditUnavailable Code = -324
)

var codes = map[Code]struct {
	name   string
	status int
}{
	AppNotFound:      {"APP_NOT_FOUND", 404},
	AppInUse:         {"APP_IN_USE", 503},
	RequestTimeout:   {"REQUEST_TIMEOUT", 504},
	AccessDenied:     {"ACCESS_DENIED", 403},
	EngineLost:       {"ENGINE_LOST", 502},
	Authentication:   {"AUTHENTICATION", 401},
	ContextNotFound:  {"CONTEXT_NOT_FOUND", 410},
	QueueLimit:       {"QUEUE_LIMIT", 503},
	BadRequest:       {"BAD_REQUEST", 400},
	RequestTooLarge:  {"REQUEST_TOO_LARGE", 413},
	HeaderTooLarge:   {"HEADER_TOO_LARGE", 431},
	StartFailed:      {"START_FAILED", 503},
	FilterRefused:    {"FILTER_REFUSED", 403},
	RequestCleared:   {"REQUEST_CLEARED", 409},
	RequesterGone:    {"REQUESTER_GONE", 499},
	RunTimeLimit:     {"RUN_TIME_LIMIT", 504},
	ContextLimit:     {"CONTEXT_LIMIT", 503},
	SpoolFull:        {"SPOOL_FULL", 507},
	ShuttingDown:     {"SHUTTING_DOWN", 503},
	NotFound:         {"NOT_FOUND", 404},
	MethodNotAllowed: {"METHOD_NOT_ALLOWED", 405},
	Conflict:         {"CONFLICT", 409},
	ConfigInvalid:    {"CONFIG_INVALID", 422},
	LinkError:        {"LINK_ERROR", 400},
	EngineFailed:     {"ENGINE_FAILED", 502},
	Internal:         {"INTERNAL", 500},
	StoreUnavailable: {"STORE_UNAVAILABLE", 503},
	StoreFull:        {"STORE_FULL", 507},
	StaleReceipt:     {"STALE_RECEIPT", 409},
	DeadLetter:       {"DEAD_LETTER", 502},
	KeyReused:        {"KEY_REUSED", 422},
	LoginUnavailable: {"LOGIN_UNAVAILABLE", 503},
	AuditUnavailable: {"AUDIT_UNAVAILABLE", 503},
}

// Name is the code's constant name, such as QUEUE_LIMIT.
func (c Code) Name() string { return codes[c].name }

func (c Code) Error() string { return fmt.Sprintf("%s (%d)", c.Name(), int(c)) }

// Outcome tells a requester whether sending the request again is safe.
type Outcome string

// The outcomes of a request that got no whole reply.
const (
	NeverStarted Outcome = "never_started" // no engine saw it
	Unknown      Outcome = "unknown"       // it may have run, wholly or in part
)

// ProblemType is the content type of an Error sent over HTTP.
const ProblemType = "application/problem+json"

// Error is an error of the broker's own, as opposed to an engine's reply.
type Error struct {
	Code      Code    `json:"code"`
	Name      string  `json:"name"`
	Status    int     `json:"status"`
	Detail    string  `json:"detail"`
	Outcome   Outcome `json:"outcome"`
	RequestID uint64  `json:"request_id,omitempty"`
}

// Refused returns an error for work that never started.
func Refused(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Name: code.Name(), Status: codes[code].status, Detail: fmt.Sprintf(format, args...), Outcome: NeverStarted}
}

// Interrupted returns an error for work whose outcome is unknown.
func Interrupted(code Code, format string, args ...any) *Error {
	e := Refused(code, format, args...)
	e.Outcome = Unknown
	return e
}

// AsError returns the Error in err's chain, or else err as an Internal one.
func AsError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return Interrupted(Internal, "%v", err)
}

func (e *Error) Error() string { return fmt.Sprintf("%s (%d): %s", e.Name, int(e.Code), e.Detail) }

// Unwrap returns the code.
func (e *Error) Unwrap() error { return e.Code }
