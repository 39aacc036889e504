package integration

import (
	"fmt"
	"mime/multipart"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines/engine"
)

func TestWebRequesterURLs(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.joinEngine(engine.Options{Application: "Sales Reports"}, showRequest)
	const asked = "AppName=sales+reports&PRGNAME=by+month&arguments=-N007%2C-A,-Ltrue&priority=8&own=a%26b"
	const passed = "MGARG0=3&MGARG1=007&MGARG2=&MGARG3=TRUE&MGARGTYPES=NAL&own=a%26b"
	for _, path := range []string{"/", "/scripts/MGrqispi.dll", "/cgi-bin/mgrqcgi.exe"} {
		contains(t, b.do("GET", b.outside(path+"?"+asked), "").ok(t).body, "GET /by%20month?"+passed+"\r\n")
		equal(t, "priority", b.lastLogged("Sales Reports").Priority, 8)
		contains(t, b.do("POST", b.outside(path), asked, "Content-Type", "application/x-www-form-urlencoded").ok(t).body, "POST /by%20month\r\n", "\r\n\r\n"+passed)
	}
	contains(t, b.do("PUT", b.outside("/?"+asked), "appname=a plain body").ok(t).body, "\r\n\r\nappname=a plain body")
	if seen := b.do("GET", b.outside("/?PASS=secret&"+asked), "").ok(t).body; strings.Contains(seen, "Authorization") || strings.Contains(seen, "secret") {
		t.Errorf("PASS without USER has reached the engine:\n%s", seen)
	}

	var form strings.Builder
	parts, file := multipart.NewWriter(&form), noise(100000)
	for _, field := range [][2]string{{"file", file}, {"APPNAME", "Sales Reports"}, {"prgname", "upload"}, {"pass", "hers"}, {"user", "ann"}} {
		check(t, parts.WriteField(field[0], field[1]))
	}
	check(t, parts.Close())
	seen := b.do("POST", b.outside("/"), form.String(), "Content-Type", parts.FormDataContentType()).ok(t).body
	contains(t, seen, "POST /upload\r\n", file)
	lacks(t, seen, "APPNAME", "hers")
	equal(t, "user", b.lastLogged("Sales Reports").User, "ann")
	b.do("POST", b.outside("/"), form.String()[:50000], "Content-Type", parts.FormDataContentType()).fails(t, api.BadRequest, api.NeverStarted)

	for query, code := range map[string]api.Code{
		"": api.NotFound, "appname=none": api.AppNotFound, "appname=%zz": api.BadRequest, asked + "&appname=other": api.BadRequest,
		"appname=sales+reports&arguments=-Bmgrb.ini": api.BadRequest, "appname=sales+reports&priority=x": api.BadRequest,
	} {
		b.do("POST", b.outside("/?"+query), file).fails(t, code, api.NeverStarted)
	}
	b.spoolEmpties()

	const base = "/?appname=sales+reports&CTX="
	id := b.do("GET", b.outside(base+"new"), "").ok(t).header.Get(api.HeaderContext)
	b.do("GET", b.outside(base+id+"&TRMCTX=N"), "").ok(t)
	b.do("GET", b.outside(base+id+"&trmctx=Y"), "").ok(t)
	b.do("GET", b.outside(base+id), "").fails(t, api.ContextNotFound, api.NeverStarted)
}

func TestCmdlCalls(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.joinEngine(engine.Options{}, showRequest)
	b.write("blob", "a b")
	out := b.mrb("cmdl", "-APPNAME=app", "-prg=report", `-ARGUMENTS=-N1,a\,b,-Bblob`, "-VARIABLES=my name=-Ax", "-PRIORITY=7", "-USERNAME=ann", "-PASSWORD=hers")
	r := b.lastLogged("app")
	contains(t, out, "Result :\n========\nPOST /report", "MGARG0=3&MGARG1=1&MGARG2=a%2Cb&MGARG3=a+b&MGARGTYPES=NAB&my+name=x", fmt.Sprintf("\nReqid : %d\n", r.ID))
	equal(t, "priority and user", fmt.Sprint(r.Priority, r.User), "7ann")

	check(t, os.Symlink(filepath.Join(binDir, "mrb"), b.path("mgrqcmdl")))
	b.write("mgreq.ini", fmt.Sprintf("[REQUESTER_ENV]\nMessagingServer = 127.0.0.1/%d\nFilter = batch\n", b.port))
	text, err := exec.Command(b.path("mgrqcmdl"), "-app=app", "-prg=linked", "-FILENAME="+b.path("result")).CombinedOutput()
	contains(t, string(text), "Reqid : ")
	check(t, err)
	contains(t, b.read("result"), "POST /linked", "Mrb-Filter: batch")
}

func TestCmdlQueriesAndControls(t *testing.T) {
	t.Parallel()
	b := start(t, "PasswordSupervisor = s3cret\nBrokerTimeout = 0\n[APPLICATIONS_LIST]\napp = testengine,,,,1")
	cmdl := func(args ...string) string { return b.mrb(append([]string{"cmdl"}, args...)...) }
	b.openContext("app/opening")
	b.submit("app/running?gate=never")
	cleared, moved := b.submit("app/cleared"), b.submit("app/moved")
	queue := b.queued("app", 2, 1)
	for query, want := range map[string]string{
		"RT(app)": "ready", "APP(1)": "native", "CTXS(1)": "127.0.0.1", "QUEUE": "/moved", "LOAD(app)": "Pending",
		fmt.Sprintf("LOG(app)=%d-1", queue[0].ID): "/opening",
	} {
		contains(t, cmdl("-QUERY="+query), want)
	}
	pending := fmt.Sprint("-que=PENDING=", queue[1].ID)
	equal(t, "ahead", cmdl(pending), "1\n")
	cmdl(fmt.Sprint("-REQID=", queue[1].ID), "-PRIORITY=9")
	equal(t, "ahead", cmdl(pending), "0\n")
	cmdl(fmt.Sprint("-REQID=", queue[0].ID), "-CLEAR")
	receive(t, "the error", cleared).fails(t, api.RequestCleared, api.NeverStarted)

	cmdl("-EXE=app/-name second")
	equal(t, "the new engine", receive(t, "the reply", moved).ok(t).header.Get("Engine-Name"), "second")
	cmdl("-TERMINATE=2")
	b.ready("app", 1)
	cmdl("-TERMINATE=RTS")
	b.ready("app", 0)
	_, _, code := b.try("cmdl", "-TERMINATE=ALL", "-PASSWORD=wrong")
	equal(t, "with a wrong password", code, 4)
	cmdl("-TERMINATE=ALL")
	equal(t, "the broker's exit", b.wait(), 0)
}
