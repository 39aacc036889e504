// Package integration tests the built binary from outside, as its users meet it.
package integration

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
)

// binDir holds mrb and testengine, and leads the PATH of everything that a test starts.
var binDir string

func TestMain(m *testing.M) {
	// The tests mostly wait for other processes, so more run at once than there are cores.
	_ = flag.Set("test.parallel", "6")
	if err := build(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

// build gives the broker the race detector if the tests have it.
func build() (err error) {
	if binDir, err = os.MkdirTemp("", "mrb-bin"); err != nil {
		return err
	}
	race := fmt.Sprintf("-race=%v", underRace())
	for _, args := range [][]string{{race, "../cmd/mrb"}, {"./testengine"}} {
		if out, err := exec.Command("go", append([]string{"build", "-o", binDir}, args...)...).CombinedOutput(); err != nil {
			return fmt.Errorf("go build %v: %w\n%s", args, err, out)
		}
	}
	for _, name := range []string{"MRB_BROKER", "MRB_PASSWORD", "MRB_TOKEN", "MRB_APPLICATION", "MRB_CA", "MRB_CERT", "MRB_KEY"} {
		os.Unsetenv(name)
	}
	os.Setenv("GORACE", "atexit_sleep_ms=0")
	os.Setenv("PATH", binDir+string(filepath.ListSeparator)+os.Getenv("PATH"))
	return os.Chmod(binDir, 0o755) // engines may run as another user
}

func underRace() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
