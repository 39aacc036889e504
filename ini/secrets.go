package ini

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

const maxSecretSize = 64 << 10

var (
	reference = lazyRegexp(`^\$\{(?i:(file|env)):\s*([^}]*[^}\s])\s*\}$`)
	// A mistyped reference must not become a password that anyone could guess.
	nearReference = lazyRegexp(`^\$\{[^}]*\}$|\$[{(]?\s*(?i:file|env)\s*:|^\{(?i:file|env):`)
)

// fetch returns the secret that text refers to, or text itself if it is no reference.
func (c *Config) fetch(text string) (string, error) {
	match := reference().FindStringSubmatch(text)
	switch {
	case match == nil && nearReference().MatchString(text):
		return "", errors.New("looks like a reference to a secret; write ${file:PATH} or ${env:NAME} as the whole value, with no comment after it")
	case match == nil:
		return text, nil
	case strings.EqualFold(match[1], "file"):
		return c.secretFile(match[2])
	}
	name := match[2]
	if !slices.Contains(c.SecretVariables, name) {
		c.SecretVariables = append(c.SecretVariables, name)
	}
	if value := os.Getenv(name); value != "" {
		return value, nil
	}
	return "", fmt.Errorf("the variable %s is empty or not set; set it where mrb starts", cite(name))
}

func (c *Config) secretFile(written string) (string, error) {
	path, err := c.resolve(written)
	if refuses(err) {
		return "", err
	}
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxSecretSize) {
		return "", fmt.Errorf("%s is not a plain file of %s at most; name the file that holds the secret", path, formatSize(maxSecretSize))
	}
	content, err := readFile(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the secret: %w", err)
	}
	text := strings.TrimSuffix(strings.TrimSuffix(strings.TrimPrefix(string(content), "\ufeff"), "\n"), "\r")
	if text == "" || strings.ContainsRune(text, 0) {
		return "", fmt.Errorf("%s is empty or is not UTF-8 text; write the secret into it", path)
	}
	return text, nil
}

// secretValue is exactValue for a value that may be a reference.
func (c *Config) secretValue(written string) (string, error) {
	text, remark := exactValue(written)
	if refuses(remark) {
		return "", remark
	}
	value, err := c.fetch(text)
	if err != nil {
		return "", err
	}
	return value, remark
}

// password is a secretValue that someone can type.
func (c *Config) password(written string) (string, error) {
	text, err := c.secretValue(written)
	if legible(text) != nil {
		return "", errors.New("the secret is not one line of UTF-8 text; remove what else its file or variable holds")
	}
	return text, err
}
