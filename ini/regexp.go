package ini

import (
	"regexp"
	"sync"
)

// lazyRegexp compiles on first use. Engines are often this same binary, and read no file.
func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
