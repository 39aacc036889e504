package ini

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// Executable returns the absolute path of the program that Command[0] names. A
// name with a separator starts from WorkDir. Any other is looked for in WorkDir,
// and then in the last PATH of env (NAME=value) or, if it has none, the broker's.
func (e Entry) Executable(env []string) (string, error) {
	if len(e.Command) == 0 {
		return "", errors.New("the entry has no command")
	}
	program := e.Command[0]
	candidates, where := []string{program}, ""
	if filepath.Base(program) == program {
		where = " in the work dir or in PATH"
		for _, dir := range filepath.SplitList(searchPath(env)) {
			candidates = append(candidates, filepath.Join(dir, program))
		}
	}
	denied := false
	for _, path := range candidates {
		if !filepath.IsAbs(path) {
			path = filepath.Join(e.WorkDir, path)
		}
		if found, err := exec.LookPath(path); err == nil {
			return filepath.Abs(found)
		}
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			denied = true
		}
	}
	shown := cite(clip(program, ","))
	switch {
	case denied:
		return "", fmt.Errorf("the program %s may not be run; make it executable, or put its interpreter before it", shown)
	case strings.Contains(program, " "):
		return "", fmt.Errorf("the program %s is not found%s; if it holds arguments, take them out of the quotes", shown, where)
	}
	return "", fmt.Errorf("the program %s is not found%s; install it, or correct its path", shown, where)
}

func searchPath(env []string) string {
	path := os.Getenv("PATH")
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		if name == "PATH" || runtime.GOOS == "windows" && strings.EqualFold(name, "PATH") {
			path = value
		}
	}
	return path
}
