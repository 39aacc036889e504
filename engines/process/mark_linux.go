package process

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// A family's mark is a huge random number, carried as its soft limit on file locks, which
// Linux has not enforced since 2.4. Unlike a variable or a process group, a limit outlasts
// setsid, a cleared environment and a rewritten process title, and shows even on a zombie.
// Its low bits are the pid of the program that gave it. Zero means no mark.
const (
	markFloor = 1 << 62
	markPID   = 1<<22 - 1
)

// marking guards our own limit, which is one for the whole program.
var marking sync.Mutex

// startMarked starts cmd with a new mark, or with none if the hard limit forbids it.
func startMarked(cmd *exec.Cmd) (mark uint64, err error) {
	marking.Lock()
	defer marking.Unlock()
	mark = markFloor | rand.Uint64N(markFloor)&^markPID | uint64(os.Getpid())
	var own unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_LOCKS, &own) != nil ||
		unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: mark, Max: own.Max}) != nil {
		return 0, cmd.Start()
	}
	defer unix.Setrlimit(unix.RLIMIT_LOCKS, &own) //nolint:errcheck // it was allowed a moment ago
	return mark, cmd.Start()
}

// markOf reads a process's mark from /proc, which unlike prlimit shows those of other users.
func markOf(pid int) uint64 {
	limits, _ := os.ReadFile(fmt.Sprintf("/proc/%d/limits", pid))
	_, row, _ := strings.Cut(string(limits), "Max file locks")
	soft, _, _ := strings.Cut(strings.TrimSpace(row), " ")
	if mark, err := strconv.ParseUint(soft, 10, 64); err == nil && mark >= markFloor {
		return mark
	}
	return 0
}

// markedHere reports whether a Spawner of this program gave the mark.
func markedHere(mark uint64) bool { return mark&markPID == uint64(os.Getpid()) }
