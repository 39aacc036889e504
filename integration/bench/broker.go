package main

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
)

const (
	engines       = 2
	engineThreads = 128
	application   = "echo"
	appPath       = "/apps/" + application + "/"
)

// broker is "mrb serve", with the defaults but for its port and its folder.
type broker struct {
	*process
	scope    *scope
	address  string
	file     string
	admin    *client.Admin
	password string // for bench
}

// startBroker returns when that many engines are ready. config begins inside [MRB_ENV].
func startBroker(s *scope, ready int, config string) (*broker, error) {
	port := s.freePort()
	admin, err := client.NewAdmin(loopback(port), client.Options{})
	if err != nil {
		return nil, err
	}
	s.atEnd(admin.Close)
	b := &broker{scope: s, address: loopback(port), admin: admin}
	b.file = s.write(fmt.Sprintf("mgrb-%d.ini", port), "[MRB_ENV]\nBrokerPort = %d\nDataDir = data-%[1]d\nActivityLog = activity-%[1]d.log\n%s\n", port, config)
	if err := b.launch(); err != nil {
		return nil, err
	}
	return b, s.await("the broker and its engines", func() error {
		if err := admin.Ready(s.ctx); err != nil || ready == 0 {
			return err
		}
		page, err := admin.Applications(s.ctx, client.Query{})
		if err == nil && (len(page.Items) != 1 || page.Items[0].Ready != ready) {
			err = fmt.Errorf("want %d engines ready, and have %+v", ready, page.Items)
		}
		return err
	})
}

func (b *broker) launch() (err error) {
	b.process, err = b.scope.start(0, "mrb", "serve", "--config", b.file)
	return err
}

// entry lists the application, with engines at start and at most.
func entry(command string, start, most int) string {
	return fmt.Sprintf("[APPLICATIONS_LIST]\n%s = %s,,,,%d,%d\n", application, command, start, most)
}

// tuning is the application's own section.
func tuning(format string, args ...any) string {
	return "[APPLICATION " + application + "]\n" + fmt.Sprintf(format, args...) + "\n"
}

func nativeEngine(s *scope) string {
	return fmt.Sprintf(`"%s" engine --echo --threads %d`, s.programs["mrb"], engineThreads)
}

func httpEngine(s *scope) string {
	return fmt.Sprintf(`"%s" echo 127.0.0.1:{port}`, s.programs["self"])
}

// startNative runs a broker with two native echo engines.
func startNative(s *scope, config string) (*broker, error) {
	return startBroker(s, engines, config+"\n"+entry(nativeEngine(s), engines, engines))
}

// startInFront runs a broker in front of HTTP servers.
func startInFront(s *scope, config string, servers []string, threads int) (*broker, error) {
	return startBroker(s, len(servers), config+"\n"+tuning("Addresses = %s\nThreads = %d", strings.Join(servers, ", "), threads))
}

func (b *broker) url(path string) string { return "http://" + b.address + path }

// dial opens a link with the public Go client.
func (b *broker) dial() (*client.Client, error) {
	link, err := client.Dial(b.scope.ctx, b.address, client.Options{})
	if err == nil {
		b.scope.atEnd(func() { link.Close() })
	}
	return link, err
}

// bench runs "mrb bench", which fails if any request does.
func (b *broker) bench(w work, args ...string) (r result, err error) {
	args = append(append([]string{"bench"}, args...), "--broker", b.address, "--json",
		"--concurrency", strconv.Itoa(w.callers), "--size", strconv.Itoa(w.size), "--duration", w.duration.String())
	cmd := b.scope.command(b.scope.ctx, 0, "mrb", args...)
	cmd.Env = append(cmd.Env, api.EnvPassword+"="+b.password)
	text, err := output(cmd)
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal(text, &r); err != nil || r.Rate == 0 {
		return r, fmt.Errorf("mrb %s gave no rate: %.200s", strings.Join(args[:2], " "), text)
	}
	return r, nil
}

// memory returns a field of the process's status, in MB.
func (b *broker) memory(field string) (float64, error) {
	return procMB(fmt.Sprintf("%d/status", b.pid), field)
}

func (b *broker) engines() ([]api.Engine, error) {
	page, err := b.admin.Engines(b.scope.ctx, client.Query{})
	return page.Items, err
}
