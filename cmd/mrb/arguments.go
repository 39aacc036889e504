package main

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/api"
)

// takes checks the number of arguments, and shows the command's form if it is wrong.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing: %s", cmd.UseLine())
		case len(args) > most:
			return fmt.Errorf("%q is an argument too many: %s", args[most], cmd.UseLine())
		}
		return nil
	}
}

const unlimited = math.MaxInt

// parseID reads the number of a request, an engine or a context.
func parseID(kind, text string) (uint64, error) {
	id, err := strconv.ParseUint(text, 10, 64)
	if err != nil || id == 0 {
		return 0, usageError("%q is not the number of %s; 'mrb query' shows the numbers", text, kind)
	}
	return id, nil
}

func parsePriority(text string) (int, error) {
	priority, err := strconv.Atoi(text)
	if err != nil || priority < api.MinPriority || priority > api.MaxPriority {
		return 0, usageError("%q is not a priority; write %d to %d", text, api.MinPriority, api.MaxPriority)
	}
	return priority, nil
}

func parseCount(text string, count *int) (err error) {
	if *count, err = strconv.Atoi(text); err != nil || *count < 1 {
		return errors.New("write a whole number, 1 or more")
	}
	return nil
}

// subject is an engine or an application, for a command that takes either.
type subject struct {
	engine      uint64
	application string
}

func (s *subject) flag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.application, "application", "", "the application's `NAME`, in place of the argument, if that name is a number")
}

// read takes a number for an engine's id, and anything else for an application's name.
func (s *subject) read(args []string) (err error) {
	switch {
	case len(args) == 0 && s.application != "":
	case len(args) == 0 || s.application != "" || args[0] == "":
		err = usageError("name one application, or one engine by its id")
	case strings.Trim(args[0], "0123456789") == "":
		s.engine, err = parseID("an engine", args[0])
	default:
		s.application = args[0]
	}
	return err
}

// duration is a flag that takes seconds or a time with a unit, as mgrb.ini does.
type duration struct {
	value time.Duration
	given bool
}

func (d *duration) Set(text string) error {
	value, err := api.ParseDuration(text)
	if err != nil {
		return errors.New("write seconds, or a time such as 250ms or 5m")
	}
	*d = duration{value, true}
	return nil
}

func (d *duration) String() string {
	if d.value == 0 {
		return ""
	}
	return d.value.String()
}

func (d *duration) Type() string { return "DURATION" }

// optional is nil if the flag was not given.
func (d *duration) optional() *time.Duration {
	if !d.given {
		return nil
	}
	return &d.value
}
