package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/mrb-broker/mrb/internal/need"
)

func readTop(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("..", name))
	check(t, err)
	return string(content)
}

// readmeBlocks returns the README's code blocks in one language.
func readmeBlocks(t *testing.T, language string) (blocks []string) {
	t.Helper()
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(readTop(t, "README.md"), -1) {
		blocks = append(blocks, match[1])
	}
	equal(t, "the README has a block of "+language, len(blocks) > 0, true)
	return blocks
}

func TestReadmeCommandsWorkWithTheSample(t *testing.T) {
	t.Parallel()
	need.Program(t, "curl")
	b := prepare(t, "")
	onOurPort := strings.NewReplacer("5115", strconv.Itoa(b.port)).Replace
	b.write("mgrb.ini", onOurPort(readTop(t, "mgrb.ini.sample")))
	check(t, os.Symlink(binDir, b.path("bin")))
	_, warnings, _ := b.try("check")
	equal(t, "the sample's warnings", warnings, "")
	b.start()
	equal(t, "echo", b.post("echo", "hello").ok(t).body, "hello")

	id := regexp.MustCompile(`message \d+`)
	withoutIDs := func(s string) string { return id.ReplaceAllString(strings.TrimSpace(s), "message") }
	for _, block := range readmeBlocks(t, "console") {
		var script, want string
		for line := range strings.Lines(onOurPort(block)) {
			if command, ok := strings.CutPrefix(line, "$ "); ok {
				script += command
			} else {
				want += line
			}
		}
		shell := b.command()
		shell.Path, shell.Args, shell.Stderr = "/bin/sh", []string{"sh", "-ec", script}, b.console
		shell.Env = append(shell.Env, "no_proxy=*")
		got, err := shell.Output()
		check(t, err)
		equal(t, script, withoutIDs(string(got)), withoutIDs(want))
	}
}

func TestReadmeConfigurationIsValid(t *testing.T) {
	t.Parallel()
	b := prepare(t, "")
	for _, block := range readmeBlocks(t, "ini") {
		b.write("mgrb.ini", block)
		contains(t, b.mrb("check"), "[APPLICATION ")
	}
}
