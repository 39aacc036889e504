package embedded

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/mrb-broker/mrb/messages/store"
)

var (
	errClosed  = errors.New("the store is closed")
	errDamaged = errors.New("the store is damaged")
)

func refused(format string, args ...any) error {
	return fmt.Errorf("%s; %w", fmt.Sprintf(format, args...), store.ErrRefused)
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s: restore a backup; %w", errDamaged, fmt.Sprintf(format, args...), store.ErrRefused)
}

// callerPanic carries a panic of the caller's own code through guard.
type callerPanic struct{ value any }

// guard turns the panics and memory faults that damaged pages cause into errors.
func guard(do func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case callerPanic:
			panic(cause.value)
		default:
			err = damaged("the data file has an unreadable page (%v)", cause)
		}
	}()
	return do()
}

// blameCaller is deferred under guard. It marks a panic as the caller's if the caller's code
// was running, unless it is a fault on the mapped memory that the caller was lent.
func blameCaller(running *bool) {
	if !*running {
		return
	}
	switch cause := recover().(type) {
	case nil:
	case interface{ Addr() uintptr }:
		panic(cause)
	default:
		panic(callerPanic{cause})
	}
}
