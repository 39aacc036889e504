//go:build linux

package process

import (
	"context"
	"fmt"
	"os/exec"
	"testing"
)

// These tests are not parallel: a Spawner in the same program would take their commands for strays.

func TestContainKillsTheCommandAndItsChildren(t *testing.T) {
	for name, c := range map[string]struct {
		script string
		end    func(cmd *exec.Cmd, kill, cancel func())
	}{
		"kill":       {"wait", func(cmd *exec.Cmd, kill, _ func()) { kill(); _ = cmd.Wait() }},
		"context":    {"wait", func(cmd *exec.Cmd, _, cancel func()) { cancel(); _ = cmd.Wait() }},
		"after wait": {"exit", func(cmd *exec.Cmd, kill, _ func()) { _ = cmd.Wait(); kill() }},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			cmd := exec.CommandContext(ctx, "sh", "-c", "sleep 300 & echo $!; "+c.script)
			kill := Contain(cmd)
			kill() // nothing has started yet
			out, err := cmd.StdoutPipe()
			if err != nil {
				t.Fatal(err)
			}
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			var pid int
			if _, err := fmt.Fscan(out, &pid); err != nil {
				t.Fatal(err)
			}
			child, _ := inspect(pid)
			wantAlive(t, true, child.identity)

			c.end(cmd, kill, cancel)
			eventually(t, "the child ends", func() bool { return !alive(child.identity) })
		})
	}
}

func TestContainedCommandDiesWithItsParent(t *testing.T) {
	out, kill := cast(t, "contain", stubborn)
	command := out.pids(t, 1)[0]
	kill()
	eventually(t, "the command ends", func() bool { return !alive(command) })
}
