//go:build linux

package process

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func reopen(t *testing.T, dir string) (killed int) {
	t.Helper()
	s := NewSpawner(dir)
	defer s.Close()
	killed, err := s.Open()
	if err != nil {
		t.Fatal(err)
	}
	wantRecords(t, dir, 0)
	return killed
}

func wantRecords(t *testing.T, dir string, want int) {
	t.Helper()
	if files, err := os.ReadDir(dir); err != nil || len(files) != want {
		t.Errorf("got records %v (%v), want %d", files, err, want)
	}
}

// Not parallel: this program adopts the survivors, and another test's Spawner would kill them.
func TestOpenKillsTheSurvivorsOfAKilledBroker(t *testing.T) {
	dir := t.TempDir()
	out, kill := cast(t, "broker", dir,
		stubborn,
		unmarked(t, sleeper)+" & "+stubborn,
		brood(stubborn)+"wait", // the main process obeys SIGTERM, which leaves only the mark
	)
	survivors := out.pids(t, 3+broodSize)
	eventually(t, "all are recorded", func() bool { files, _ := os.ReadDir(dir); return len(files) == 3 })
	kill()
	wantAlive(t, true, survivors...)

	if killed := reopen(t, dir); killed < len(survivors) {
		t.Errorf("killed %d, want at least %d", killed, len(survivors))
	}
	wantAlive(t, false, survivors...)
}

// Not parallel, for the same reason.
func TestEnginesAreAskedToEndWhenTheBrokerIsKilled(t *testing.T) {
	farewell := filepath.Join(t.TempDir(), "farewell")
	out, kill := cast(t, "broker", t.TempDir(),
		`trap 'echo ending; echo ending >&2; kill $!; : >"`+farewell+`"; exit' TERM; sleep 300 & echo $$; wait`)
	id := out.pids(t, 1)[0]
	kill()
	eventually(t, "the engine ends", func() bool { return !alive(id) })
	if _, err := os.Stat(farewell); err != nil {
		t.Errorf("the engine did not get past its last log lines: %v", err)
	}
}

// Not parallel: the bystander leads a group, and another test's Spawner would take it for a stray.
func TestOpenSparesAProcessThatReusesARecordedPID(t *testing.T) {
	cmd := exec.Command("sleep", "300")
	kill := Contain(cmd)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { kill(); _ = cmd.Wait() }()
	bystander, _ := inspect(cmd.Process.Pid)
	earlier := identity{bystander.pid, bystander.start - 1}
	boot, err := bootID()
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	thisBoot, otherBoot := records{dir, boot}, records{dir, "another-boot"}
	if err := errors.Join(thisBoot.add(record{main: earlier}), otherBoot.add(record{main: bystander.identity})); err != nil {
		t.Fatal(err)
	}

	if killed := reopen(t, dir); killed != 0 {
		t.Errorf("killed %d, want none", killed)
	}
	if err := earlier.signal(syscall.SIGKILL); !errors.Is(err, os.ErrProcessDone) {
		t.Errorf("signalling the pid's earlier holder: got %v", err)
	}
	wantAlive(t, true, bystander.identity)
}

func TestCloseLeavesProcessesRecordedAndRunning(t *testing.T) {
	t.Parallel()
	s := openSpawner(t)
	dir := s.keeper.records.dir
	start(t, s, shell("true")).wait(t)
	wantRecords(t, dir, 0)
	obedient := start(t, s, shell(sleeper)).pids(t, 1)[0]
	survivor := start(t, s, shell(stubborn)).pids(t, 1)[0]

	s.Close()
	eventually(t, "the obedient process ends", func() bool { return !alive(obedient) })
	wantAlive(t, true, survivor)
	wantRecords(t, dir, 2)

	if killed := reopen(t, dir); killed != 1 {
		t.Errorf("killed %d, want 1", killed)
	}
	wantAlive(t, false, survivor)
}

func TestRecordsFolder(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "records")
	note := filepath.Join(dir, "note")
	if err := errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(note, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	_, err := NewSpawner(note).Open()
	wantError(t, err, "not a directory")

	s := NewSpawner(dir)
	if _, err := s.Open(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	wantRecords(t, dir, 1) // the note is not ours to remove
	if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("got %v (%v), want an owner-only folder", info, err)
	}

	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	exit := start(t, s, shell("exit 4")).wait(t)
	if exit.Code != 4 || !strings.Contains(strings.Join(exit.Output, ""), "not recorded") {
		t.Errorf("got %+v, want it to run with a warning", exit)
	}
}
