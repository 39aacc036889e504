package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
	"github.com/mrb-broker/mrb/internal/magic"
)

func (c *cli) cmdlCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cmdl -FLAG=value...",
		Short: "Take the flags of Magic's mgrqcmdl",
		Long: `Take the flags of Magic's mgrqcmdl, as a link named mgrqcmdl to this program does.
The first three letters of a flag are enough, in any case.

  -APPNAME=app -PRGNAME=program   send a request, with:
      -ARGUMENTS=value,...        typed by -A, -N, -L, -D, -F, -U or -Bfile; \, is a comma
      -VARIABLES=name=value,...
      -PRIORITY=0..9  -FILTER=name  -FILENAME=file for the reply
      -NOWAIT                     store it, and print its location for 'mrb result'
  -QUERY=RT[(app)] | APP[(engine)] | CTXS[(engine)] | QUEUE[(app)] | LOAD[(app)]
         | LOG[(app)][=id[-id]] | PENDING=id
  -REQID=id [-PRIORITY=0..9 | -CLEAR]
  -EXE=app[/arguments]            start an engine
  -TERMINATE=ALL | RTS | engine   end the broker, all engines, or one: at once, or
      -WAIT or -TIMEOUT=seconds   after their running requests
  -HOST=host -PORT=port -USERNAME=name -PASSWORD=password

An engine is its id, or host/port for an HTTP server. An mgreq.ini beside the program
gives defaults: MessagingServer, Filter, Priority, Username and Password.`,
		Example: `  mrb cmdl -APPNAME=reports -PRGNAME=monthly -ARGUMENTS=-N2026,-AMarch
  mrb cmdl '-QUERY=LOG(reports)=100-90'`,
		DisableFlagParsing:    true,
		DisableFlagsInUseLine: true,
	}
	return c.action(cmd, func(ctx context.Context, args []string) error {
		if len(args) == 0 || slices.ContainsFunc(args, asksForHelp) {
			return cmd.Help()
		}
		global, args := splitGlobalFlags(args)
		if err := cmd.InheritedFlags().Parse(global); err != nil {
			return usageError("%v; mgrqcmdl's flags have one hyphen", err)
		}
		return c.cmdl(ctx, args, filepath.Join(programFolder(), "mgreq.ini"))
	})
}

func asksForHelp(arg string) bool {
	return slices.Contains([]string{"--help", "-help", "-h", "-?", "/?"}, strings.ToLower(arg))
}

// splitGlobalFlags takes out --broker and --user, which have two hyphens and a value.
func splitGlobalFlags(args []string) (global, rest []string) {
	isValue := false
	for _, arg := range args {
		if isValue || strings.HasPrefix(arg, "--") {
			global, isValue = append(global, arg), !isValue && !strings.Contains(arg, "=")
		} else {
			rest = append(rest, arg)
		}
	}
	return global, rest
}

func (c *cli) cmdl(ctx context.Context, args []string, settingsPath string) error {
	flags, err := parseCmdl(args)
	if err != nil {
		return err
	}
	operation, err := flags.operation()
	if err != nil {
		return err
	}
	settings, err := readRequesterSettings(settingsPath)
	if err != nil {
		return err
	}
	if err := settings.apply(c, flags, operation); err != nil {
		return err
	}
	if operation != flagAppName {
		return c.withAdmin(func(admin *client.Admin) error { return c.cmdlControl(ctx, admin, flags, operation) })
	}
	req, err := cmdlRequest(flags, settings)
	if err != nil {
		return err
	}
	if flags.has(flagNoWait) {
		return c.submit(ctx, req, client.SubmitOptions{}, func(a api.Accepted) error {
			return cmp.Or(c.printLine("Reqid : %d", a.ID), c.printLine("Location : %s", a.Location))
		})
	}
	return c.call(ctx, req, flags[flagFileName], c.printCmdlReply)
}

func cmdlRequest(flags cmdlFlags, settings requesterSettings) (*client.Request, error) {
	variables, err := magic.Variables(flags[flagVariables], os.ReadFile)
	if err != nil {
		return nil, exitError{exitUsage, err}
	}
	params := []magic.Param{{Name: magic.AppName, Value: flags[flagAppName]}, {Name: magic.PrgName, Value: flags[flagPrgName]}}
	if flags.has(flagArguments) {
		params = append(params, magic.Param{Name: magic.Arguments, Value: flags[flagArguments]})
	}
	r, err := magic.TranslateLocal(params, os.ReadFile)
	if err != nil {
		return nil, exitError{exitUsage, err}
	}
	req := &client.Request{
		Application: r.Application, Program: r.Path(), Method: http.MethodPost,
		Body: []byte(magic.Encode(append(r.Params, variables...))), Filter: cmp.Or(flags[flagFilter], settings.filter),
	}
	req.Header.Add("Content-Type", "application/x-www-form-urlencoded")
	if level := cmp.Or(flags[flagPriority], settings.priority); level != "" {
		priority, err := parsePriority(level)
		if err != nil {
			return nil, err
		}
		req.Priority = &priority
	}
	return req, nil
}

// printCmdlReply keeps the layout that mgrqcmdl's callers parse.
func (c *cli) printCmdlReply(reply *client.Reply, body io.Reader) error {
	if body != nil {
		fmt.Fprint(c.stdout, "Result :\n========\n")
		if err := c.printBody(body, true); err != nil {
			return err
		}
	}
	return c.printLine("Reqid : %d", reply.RequestID())
}
