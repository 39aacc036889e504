package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/internal/disk"
	"github.com/mrb-broker/mrb/mrb/access/login"
)

func (c *cli) passwdCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "passwd USER",
		Short: "Set a password in the users file, or delete a user",
		Long: `Set a password in the users file, or delete a user. On a terminal it asks twice;
otherwise the password is the first line of standard input. It needs no broker.
A running one applies the change at 'mrb reload'.`,
		Example: `  mrb passwd shop --config /etc/mrb/mgrb.ini
  mrb passwd shop --file users < password.txt
  mrb passwd shop --delete`,
		Args: takes(1, 1),
	}
	config := configFlag(cmd)
	file := cmd.Flags().String("file", "", "the users `FILE` (default UsersFile of the configuration)")
	remove := cmd.Flags().Bool("delete", false, "remove the user")
	cmd.MarkFlagsMutuallyExclusive("file", "config")
	return c.action(cmd, func(ctx context.Context, args []string) error {
		path, err := usersFile(*file, *config)
		if err != nil {
			return err
		}
		if *remove {
			return c.deleteUser(path, args[0])
		}
		return c.setUser(ctx, path, args[0])
	})
}

func usersFile(file, configPath string) (string, error) {
	if file != "" {
		return file, nil
	}
	config, err := ini.Load(configPath)
	if err != nil {
		return "", api.Refused(api.ConfigInvalid, "%v", err)
	}
	if config.Login.UsersFile == "" {
		return "", usageError("there is no users file; set UsersFile in [LOGIN] of mgrb.ini, or name one with --file")
	}
	return config.Login.UsersFile, nil
}

const reloadApplies = "A running broker applies it at 'mrb reload'."

func (c *cli) setUser(ctx context.Context, path, name string) error {
	if err := login.CheckName(name); err != nil {
		return exitError{exitUsage, err}
	}
	password, err := c.newPassword(ctx)
	if err != nil {
		return err
	}
	var found bool
	err = editFile(path, func(text string) (edited string, err error) {
		edited, found, err = login.SetUser(text, name, password)
		return edited, err
	})
	switch {
	case err != nil:
		return err
	case found:
		return c.printLine("Changed the password of %s in %s. %s", name, path, reloadApplies)
	}
	return c.printLine("Added %s to %s. %s", name, path, reloadApplies)
}

func (c *cli) deleteUser(path, name string) error {
	err := editFile(path, func(text string) (string, error) {
		edited, found := login.DeleteUser(text, name)
		if !found {
			return "", exitError{exitNotFound, fmt.Errorf("%s has no user %q", path, name)}
		}
		return edited, nil
	})
	if err != nil {
		return err
	}
	return c.printLine("Deleted %s from %s. %s", name, path, reloadApplies)
}

func (c *cli) newPassword(ctx context.Context) (string, error) {
	terminal, ok := c.stdin.(*os.File)
	if !ok || !term.IsTerminal(int(terminal.Fd())) {
		line, err := bufio.NewReader(io.LimitReader(c.stdin, 4096)).ReadString('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return "", fmt.Errorf("read the password: %w", err)
		}
		return strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"), nil
	}
	ctx, stop := untilSignal(ctx)
	defer stop()
	password, err := c.askUnseen(ctx, int(terminal.Fd()), "New password: ")
	if err != nil {
		return "", err
	}
	again, err := c.askUnseen(ctx, int(terminal.Fd()), "The same again: ")
	if err == nil && again != password {
		err = errors.New("the two passwords differ, so nothing was changed")
	}
	return password, err
}

// askUnseen reads a line without echo, and leaves the terminal as it was even if ctx ends.
func (c *cli) askUnseen(ctx context.Context, terminal int, prompt string) (string, error) {
	before, err := term.GetState(terminal)
	if err != nil {
		return "", err
	}
	fmt.Fprint(c.stderr, prompt)
	defer fmt.Fprintln(c.stderr)
	var line []byte
	read := make(chan error, 1)
	go func() { // a read of the terminal cannot be cancelled; it ends with the process
		var err error
		line, err = term.ReadPassword(terminal)
		read <- err
	}()
	select {
	case err := <-read:
		return string(line), err
	case <-ctx.Done():
		return "", errors.Join(errors.New("interrupted, so nothing was changed"), term.Restore(terminal, before))
	}
}

// editFile replaces a file's text in one step, and keeps its mode, its owner and any link
// to it. A new file is for its owner alone.
func editFile(path string, edit func(text string) (string, error)) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	lockFolder(dir)
	var old []byte
	info, err := os.Lstat(path)
	if err == nil && !info.Mode().IsRegular() {
		return usageError("%q is not a plain file; name one", path)
	} else if err == nil {
		old, err = os.ReadFile(path)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	text, err := edit(string(old))
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(dir.Name(), ".mrb-passwd-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if info != nil {
		if err := errors.Join(keepOwner(file, info), file.Chmod(info.Mode().Perm())); err != nil {
			return fmt.Errorf("keep the owner and mode of %s; run this as its owner or as root: %w", path, err)
		}
	}
	if _, err := file.WriteString(text); err != nil {
		return err
	}
	return disk.Replace(path, file)
}
