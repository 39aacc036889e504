package process

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// tick is the unit of times in /proc, on every architecture.
const tick = 10 * time.Millisecond

func bootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id)), err
}

func inspect(pid int) (entry, bool) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return entry{}, false
	}
	// Fields are numbered as in proc(5). The second is a name that may hold anything.
	const state, parent, group, childUser, childSystem, threads, start = 3, 4, 5, 16, 17, 20, 22
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= start-state {
		return entry{}, false
	}
	number := func(field int) uint64 {
		n, _ := strconv.ParseUint(fields[field-state], 10, 64)
		return n
	}
	return entry{
		identity: identity{pid: pid, start: number(start)},
		parent:   int(number(parent)),
		group:    int(number(group)),
		dead:     fields[0] == "Z" && number(threads) <= 1, // any thread keeps its ports open
		stopped:  fields[0] == "T",
		childCPU: time.Duration(number(childUser)+number(childSystem)) * tick,
	}, true
}

func scan() (entries []entry) {
	for _, pid := range numberedFolders("/proc") {
		if e, ok := inspect(pid); ok {
			entries = append(entries, e)
		}
	}
	return entries
}

// currentView returns a view whose cost does not grow with the
// unrelated processes of the host, unless the kernel was built without one.
func currentView() view {
	if _, err := os.Stat(childrenFile(os.Getpid(), os.Getpid())); err != nil {
		return takeSnapshot()
	}
	return live{}
}

// live reads only the processes that it is asked about.
type live struct{}

func (live) inspect(pid int) (entry, bool) { return inspect(pid) }

func (live) children(pid int) (pids []int) {
	for _, thread := range numberedFolders(fmt.Sprintf("/proc/%d/task", pid)) {
		list, _ := os.ReadFile(childrenFile(pid, thread)) // a thread that has ended has none
		pids = append(pids, numbers(strings.Fields(string(list)))...)
	}
	return pids
}

func childrenFile(pid, thread int) string {
	return fmt.Sprintf("/proc/%d/task/%d/children", pid, thread)
}

func numberedFolders(path string) []int {
	dir, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0) // the process may end while we read
	return numbers(names)
}

func numbers(words []string) (list []int) {
	for _, word := range words {
		if n, err := strconv.Atoi(word); err == nil {
			list = append(list, n)
		}
	}
	return list
}
