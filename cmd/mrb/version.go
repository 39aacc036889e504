package main

import (
	"context"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func (c *cli) versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Args: takes(0, 0)}
	c.jsonFlag(cmd)
	return c.action(cmd, func(context.Context, []string) error {
		platform := runtime.GOOS + "/" + runtime.GOARCH
		view := map[string]string{"version": version(), "go": runtime.Version(), "platform": platform}
		return c.result(view, "mrb %s (%s, %s)", version(), runtime.Version(), platform)
	})
}

// version is the tag or commit that the Go toolchain stamped.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
