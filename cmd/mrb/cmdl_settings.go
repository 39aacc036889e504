package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/ini.v1"

	"github.com/mrb-broker/mrb/api"
)

// requesterSettings is what we use of mgreq.ini. Its other keys are for Magic's own programs.
type requesterSettings struct {
	server, filter, priority, user, password string
}

// programFolder is where the program was found: for a link, the link's folder.
func programFolder() string {
	path, _ := exec.LookPath(os.Args[0])
	if path == "" {
		path, _ = os.Executable()
	}
	return filepath.Dir(path)
}

func readRequesterSettings(path string) (requesterSettings, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return requesterSettings{}, nil
	}
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), text)
	}
	if err != nil {
		return requesterSettings{}, exitError{exitConfig, err}
	}
	file, err := ini.LoadSources(ini.LoadOptions{
		Insensitive: true, KeyValueDelimiters: "=", SkipUnrecognizableLines: true, IgnoreContinuation: true, IgnoreInlineComment: true,
	}, text)
	if err != nil { // it quotes the line, password and all
		return requesterSettings{}, exitError{exitConfig, fmt.Errorf("%s cannot be read as an ini file", path)}
	}
	value := func(key string) string { return file.Section("REQUESTER_ENV").Key(key).Value() }
	word := func(key string) string {
		text, _, _ := strings.Cut(value(key), ";")
		return strings.TrimSpace(text)
	}
	return requesterSettings{word("MessagingServer"), word("Filter"), word("Priority"), value("Username"), value("Password")}, nil
}

// apply sets the broker and the credentials: from the flags, else the environment, else the file.
func (s requesterSettings) apply(c *cli, flags cmdlFlags, operation string) error {
	host, port := splitAddress(s.server)
	scheme := ""
	if cmp.Or(c.broker, os.Getenv(api.EnvBroker)) != "" {
		broker, _, err := c.address()
		if err != nil {
			return err
		}
		if host, port = broker.Host, strconv.Itoa(broker.Port); broker.TLS {
			scheme = "tls://"
		}
	}
	flagsHost, flagsPort := splitAddress(flags[flagHost])
	c.broker = scheme + net.JoinHostPort(strings.Trim(cmp.Or(flagsHost, host), "[]"), cmp.Or(flags[flagPort], flagsPort, port, strconv.Itoa(api.DefaultPort)))

	c.user, c.password = cmp.Or(flags[flagUserName], c.user), cmp.Or(flags[flagPassword], c.password)
	// A user is an application's, and owns requests. For the rest, the password is the broker's.
	switch {
	case operation == flagExe || operation == flagTerminate:
		c.user = ""
	case operation == flagAppName || operation == flagReqID && c.password == "":
		c.user = cmp.Or(c.user, s.user)
	}
	c.password = cmp.Or(c.password, s.password)
	return nil
}
