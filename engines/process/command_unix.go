//go:build linux || darwin

package process

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"syscall"
)

// isolate gives cmd a process group of its own, and a signal for when we die.
func isolate(cmd *exec.Cmd, onDeath syscall.Signal) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	setDeathSignal(cmd.SysProcAttr, onDeath)
}

// killContained kills the process group that leader started.
func killContained(leader *os.Process) error {
	// A group reserves its leader's pid. If the leader is reaped
	// and a process has that pid, the group is another's.
	reaped := errors.Is(leader.Signal(syscall.Signal(0)), os.ErrProcessDone)
	if reaped && !errors.Is(syscall.Kill(leader.Pid, 0), syscall.ESRCH) {
		return os.ErrProcessDone
	}
	err := syscall.Kill(-leader.Pid, syscall.SIGKILL)
	if errors.Is(err, syscall.ESRCH) {
		return os.ErrProcessDone
	}
	return err
}

// configure prepares cmd to be the main process of a family, run as the named user if any.
func configure(cmd *exec.Cmd, name string) error {
	isolate(cmd, syscall.SIGTERM)
	if name == "" {
		return nil
	}
	account, err := user.Lookup(name)
	if errors.As(err, new(user.UnknownUserError)) {
		return fmt.Errorf("no such user %q on this host", name)
	} else if err != nil {
		return fmt.Errorf("look up user %q: %w", name, err)
	}
	cmd.Env = append(cmd.Env, "HOME="+account.HomeDir, "USER="+account.Username, "LOGNAME="+account.Username)
	if account.Uid == strconv.Itoa(os.Geteuid()) {
		return nil // staying who we are needs no privilege
	}
	if cmd.SysProcAttr.Credential, err = credential(account); err != nil {
		return fmt.Errorf("look up the groups of user %q: %w", name, err)
	}
	return nil
}

func credential(account *user.User) (*syscall.Credential, error) {
	groups, err := account.GroupIds()
	if err != nil {
		return nil, err
	}
	var ids []uint32
	for _, text := range append([]string{account.Uid, account.Gid}, groups...) {
		id, err := strconv.ParseInt(text, 10, 64) // macOS has negative ids
		if err != nil {
			return nil, err
		}
		ids = append(ids, uint32(id))
	}
	return &syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[2:]}, nil
}

// childEnd adapts the writing end of an output pipe for cmd.
func childEnd(w *os.File, cmd *exec.Cmd) *os.File {
	if owner := cmd.SysProcAttr.Credential; owner != nil {
		// Only a pipe's owner may open it as /dev/stdout. Plain writes work regardless.
		_ = w.Chown(int(owner.Uid), int(owner.Gid))
	}
	return outlastReader(w)
}
