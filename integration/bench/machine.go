package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// printHeading finds the suites' peers, and says what is compared and where.
func (b *bench) printHeading(ctx context.Context, suites []suite) error {
	ours, err := exec.CommandContext(ctx, b.programs["mrb"], "version").Output()
	if err != nil {
		return fmt.Errorf("mrb version: %w", err)
	}
	versions := []string{string(bytes.TrimSpace(ours))}
	var missing error
	for _, s := range suites {
		for _, name := range s.peers {
			if _, seen := b.programs[name]; !seen {
				b.programs[name], err = findPeer(ctx, name)
				missing = errors.Join(missing, err)
				versions = append(versions, name+" "+version(ctx, b.programs[name]))
			}
		}
	}
	cpu, cpuErr := procField("cpuinfo", "model name")
	if cpuErr != nil {
		cpu = runtime.GOARCH // not every architecture names its model
	}
	memory, memoryErr := procMB("meminfo", "MemTotal")
	kernel, kernelErr := os.ReadFile("/proc/sys/kernel/osrelease")
	disk, diskErr := exec.CommandContext(ctx, "findmnt", "--first-only", "--noheadings", "--output", "FSTYPE", "--target", os.TempDir()).Output()
	if diskErr != nil {
		diskErr = fmt.Errorf("find the file system of %s: %w", os.TempDir(), diskErr)
	}
	if err := errors.Join(missing, memoryErr, kernelErr, diskErr); err != nil {
		return err
	}
	fmt.Fprintf(b.out, "- Machine: %s, %d cores, %.0f GB, Linux %s, stores on %s; %s.\n",
		cpu, runtime.NumCPU(), memory/1024, bytes.TrimSpace(kernel), bytes.TrimSpace(disk), time.Now().Format(time.DateOnly))
	fmt.Fprintf(b.out, "- Programs: %s.\n", strings.Join(versions, "; "))
	fmt.Fprintf(b.out, "- Method: `-rounds %d -duration %s`; a case with no target runs for a third of that. The sides take turns, "+
		"on fresh processes. Figures are medians, and a ratio is the median of the rounds' ratios, with their range.\n", b.rounds, b.duration)
	return nil
}

// findPeer returns the path of a peer's program. It builds nats-server, which go.mod pins.
func findPeer(ctx context.Context, name string) (string, error) {
	if name == "nats-server" {
		build := exec.CommandContext(ctx, "go", "tool", "-n", name)
		build.Stderr = os.Stderr
		path, err := build.Output()
		if err != nil {
			return "", fmt.Errorf("build nats-server, which works only in integration/bench: %w", err)
		}
		return string(bytes.TrimSpace(path)), nil
	}
	for _, file := range []string{name, "/usr/sbin/" + name} { // only root has sbin in PATH
		if path, err := exec.LookPath(file); err == nil {
			return path, nil
		}
	}
	debian := map[string]string{"haproxy": "haproxy", "nginx": "nginx-light", "supervisord": "supervisor", "wrk": "wrk", "beanstalkd": "beanstalkd"}
	return "", fmt.Errorf("%s is missing; install the Debian package %s", name, debian[name])
}

func version(ctx context.Context, program string) string {
	text, _ := exec.CommandContext(ctx, program, "-v").CombinedOutput() // wrk prints it and fails
	return string(regexp.MustCompile(`\d+(\.\d+)+`).Find(text))
}

// procField returns a value from a file of "name: value" lines under /proc.
func procField(file, name string) (string, error) {
	text, err := os.ReadFile("/proc/" + file)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("/proc/%s has no %s", file, name)
}

func procMB(file, name string) (float64, error) {
	value, err := procField(file, name)
	if err != nil {
		return 0, err
	}
	kb, err := strconv.ParseFloat(strings.TrimSuffix(value, " kB"), 64)
	return kb / 1024, err
}
