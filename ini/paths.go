package ini

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

var (
	windowsRoot = lazyRegexp(`^([A-Za-z]:|\\\\)`)
	folderEnd   = lazyRegexp(`(^|[/\\])\.{0,2}$`)
	unexpanded  = lazyRegexp(`^~([/\\]|$)|\$[{A-Za-z]|%\w+%`)
)

// resolve makes a path absolute. A backslash separates folders on every system.
func (c *Config) resolve(written string) (string, error) {
	path := filepath.Clean(strings.ReplaceAll(written, `\`, "/"))
	if !filepath.IsAbs(path) {
		path = filepath.Join(c.Dir, path)
	}
	switch {
	case strayQuote().MatchString(written) || strings.Contains(written, `"`):
		return "", errStrayQuote
	case windowsRoot().MatchString(written) && filepath.Separator == '/':
		return path, caution(fmt.Sprintf("a Windows drive or share means nothing here, so the path is %s; write a path of this system", cite(c.relative(path))))
	case unexpanded().MatchString(written):
		return path, caution("~ and variables are not expanded in a path; write it out")
	}
	return path, nil
}

// relative shows a path inside Dir as starting there, so that a config reads the same wherever its folder is.
func (c *Config) relative(path string) string {
	if inside, err := filepath.Rel(c.Dir, path); err == nil && filepath.IsLocal(inside) {
		return inside
	}
	return path
}

func (c *Config) resolveFile(written string) (string, error) {
	if folderEnd().MatchString(written) {
		return "", errors.New("names a folder; add the name of a file")
	}
	if slices.Contains([]string{"Y", "N", "NONE"}, letter(written)) {
		return "", fmt.Errorf("%s is a switch; write the name of a file, or leave the value blank for the default", cite(written))
	}
	return c.resolve(written)
}

func (c *Config) folder(p *string) field {
	return bind(p, "a folder", spaceComment(), c.resolve, func(path string) any { return c.relative(path) })
}

func (c *Config) file(p *string) field {
	return bind(p, "a file", spaceComment(), c.resolveFile, func(path string) any { return c.relative(path) })
}

// A name with spaces needs quotes unless its last word is plainly part of a path:
// a mistyped option must not become the end of the name.
var logText = lazyRegexp(`(?i)^("(?:[^"]|"")+"|\S+|.*?[./\\]\S*)(?:\s+(Y|Yes|N|No|F))?(?:\s+([BCSR]))?$`)

func defaultLog() Log { return Log{Sync: "F", Level: "C"} }

func (c *Config) logFile(p *Log) field {
	return bind(p, "file [Y|N|F] [B|C|S|R]", spaceComment(), func(text string) (Log, error) {
		if strings.HasPrefix(text, "(") && strings.HasSuffix(text, ")") {
			text = trim(text[1 : len(text)-1])
		}
		log := defaultLog()
		match := logText().FindStringSubmatch(text)
		if match == nil {
			return log, unless(text == "")
		}
		if match[2] != "" {
			log.Sync = letter(match[2])
		}
		if match[3] != "" {
			log.Level = letter(match[3])
		}
		name, _ := unquote(match[1])
		var err error
		log.Path, err = c.resolveFile(name)
		return log, err
	}, func(log Log) any {
		if log.Path == "" {
			return ""
		}
		return formatWord(c.relative(log.Path)) + " " + log.Sync + " " + log.Level
	})
}
