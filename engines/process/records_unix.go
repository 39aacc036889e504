//go:build linux || darwin

package process

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const (
	// survivorLimit bounds the wait for killed survivors, which a stuck device can hold up.
	survivorLimit = 30 * time.Second

	recordName = "%d-%d-%x.%s" // pid, start, mark and boot
)

// A record lets a later broker find a family again.
type record struct {
	main identity
	mark uint64
}

// records keeps each record as the name of an empty file, which cannot be torn and takes no
// room on a full disk. Nothing is synced: what loses the page cache also ends the processes.
type records struct {
	dir  string
	boot string
}

func (r *records) path(rec record) string {
	return filepath.Join(r.dir, fmt.Sprintf(recordName, rec.main.pid, rec.main.start, rec.mark, r.boot))
}

func (r *records) add(rec record) error { return os.WriteFile(r.path(rec), nil, 0o600) }

// remove may fail harmlessly: a stale record matches no process.
func (r *records) remove(rec record) { _ = os.Remove(r.path(rec)) }

// open makes the folder, kills the families recorded in it, and then forgets them.
func (r *records) open() (killed int, err error) {
	if r.boot, err = bootID(); err != nil {
		return 0, fmt.Errorf("read the id of this boot: %w", err)
	}
	files, err := r.list()
	if err != nil {
		return 0, fmt.Errorf("open the folder of process records: %w", err)
	}
	var current []record
	var names []string
	for _, file := range files {
		var rec record
		var boot string
		if _, err := fmt.Sscanf(file.Name(), recordName, &rec.main.pid, &rec.main.start, &rec.mark, &boot); err != nil {
			continue
		}
		names = append(names, file.Name())
		if boot == r.boot {
			current = append(current, rec)
		}
	}
	if killed, err = killSurvivors(current); err != nil {
		return killed, err
	}
	for _, name := range names {
		_ = os.Remove(filepath.Join(r.dir, name))
	}
	return killed, nil
}

func (r *records) list() ([]os.DirEntry, error) {
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return nil, err
	}
	// Whoever can write here chooses what we kill.
	if err := os.Chmod(r.dir, 0o700); err != nil {
		return nil, err
	}
	return os.ReadDir(r.dir)
}

// killSurvivors kills the recorded families, and looks again until none of their members lives.
func killSurvivors(recorded []record) (count int, err error) {
	if len(recorded) == 0 {
		return 0, nil
	}
	killed := map[identity]bool{}
	deadline := time.Now().Add(survivorLimit)
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		table := takeSnapshot()
		alive := walk(table, slices.AppendSeq(survivors(table, recorded), maps.Keys(killed)))
		alive = slices.DeleteFunc(alive, func(e entry) bool { return e.dead })
		if len(alive) == 0 {
			return len(killed), nil
		}
		for _, e := range alive {
			if failure := e.signal(syscall.SIGKILL); failure == nil {
				killed[e.identity] = true
			} else if !errors.Is(failure, os.ErrProcessDone) {
				err = fmt.Errorf("kill process %d, left by an earlier broker: %w; end it by hand", e.pid, failure)
			}
		}
		if err == nil && time.Now().After(deadline) {
			err = fmt.Errorf("process %d, left by an earlier broker, is still there %v after SIGKILL; it may be stuck on a device or a mount", alive[0].pid, survivorLimit)
		}
		if err != nil {
			return len(killed), err
		}
		time.Sleep(pause)
	}
}

// survivors returns the processes that are known to be of a recorded family. A
// group counts only while its recorded leader exists: after that its id may be reused.
func survivors(table snapshot, recorded []record) (found []identity) {
	groups, marks := map[int]bool{}, map[uint64]bool{}
	for _, rec := range recorded {
		if e, ok := table.inspect(rec.main.pid); ok && e.identity == rec.main {
			groups[rec.main.pid] = true
		}
		marks[rec.mark] = rec.mark != 0
	}
	own := syscall.Getpgrp() // whatever runs beside us is no engine, even with an inherited mark
	for _, e := range table.entries {
		if groups[e.pid] || groups[e.group] || e.group != own && marks[markOf(e.pid)] {
			found = append(found, e.identity)
		}
	}
	return found
}
