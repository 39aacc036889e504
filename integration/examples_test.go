package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/need"
)

// prepareExample copies an example, whose mgrb.ini gets a free port.
func prepareExample(t *testing.T, name string, files ...string) *broker {
	t.Helper()
	read := func(file string) string {
		content, err := os.ReadFile(filepath.Join("..", "examples", name, file))
		check(t, err)
		return string(content)
	}
	b := prepare(t, read("mgrb.ini"))
	for _, file := range files {
		b.write(file, read(file))
	}
	return b
}

// onePagePDF returns a PDF that shows text.
func onePagePDF(text string) string {
	content := fmt.Sprintf("BT /F 12 Tf 20 50 Td (%s) Tj ET", text)
	objects := []string{
		"<< /Type /Catalog /Pages 2 0 R >>",
		"<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
		"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 300 100] /Contents 4 0 R /Resources << /Font << /F 5 0 R >> >> >>",
		fmt.Sprintf("<< /Length %d >>\nstream\n%s\nendstream", len(content), content),
		"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
	}
	pdf, table := "%PDF-1.4\n", "xref\n0 6\n0000000000 65535 f \n"
	for i, object := range objects {
		table += fmt.Sprintf("%010d 00000 n \n", len(pdf))
		pdf += fmt.Sprintf("%d 0 obj\n%s\nendobj\n", i+1, object)
	}
	return fmt.Sprintf("%s%strailer\n<< /Size 6 /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n", pdf, table, len(pdf))
}

func TestExamplePDFToText(t *testing.T) {
	t.Parallel()
	need.Program(t, "pdftotext")
	b := prepareExample(t, "pdftotext")
	b.start()
	for _, filter := range []string{"interactive", "batch"} {
		r := b.post("pdftotext", onePagePDF("Quarterly report"), api.HeaderFilter, filter).ok(t)
		contains(t, r.body, "Quarterly report")
		equal(t, "type", r.header.Get("Content-Type"), "text/plain; charset=utf-8")
	}
	shares := map[string]int{}
	for _, share := range b.ready("pdftotext", 1)[0].Shares {
		shares[share.Filter] = share.Threads
	}
	equal(t, "shares", fmt.Sprint(shares), "map[:1 batch:2 interactive:1]")
	equal(t, "status for no PDF", b.post("pdftotext", "plain text").status, 500)
	b.logged("Syntax")
}

func TestExampleNodeWebScalesFromZero(t *testing.T) {
	t.Parallel()
	need.Program(t, "node")
	b := prepareExample(t, "node-web", "server.js", "package.json")
	b.write("mgrb.ini", strings.Replace(b.read("mgrb.ini"), "IdleTimeout = 30", "IdleTimeout = 300ms", 1))
	b.start()
	equal(t, "engines at start", len(b.engines("web")), 0)
	contains(t, b.get("web/?name=Ada").ok(t).body, "Hello, Ada. This is visit 1 ")
	b.ready("web", 0)
	equal(t, "status", b.get("web/other").status, 404)
	equal(t, "an engine was lost", b.application("web").LastExit != nil, false)
}

func TestExampleGoEngine(t *testing.T) {
	t.Parallel()
	b := prepareExample(t, "go-engine")
	if out, err := exec.Command("go", "build", "-o", b.path("wordcount"), "../examples/go-engine").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	b.start()
	equal(t, "reply", b.post("wordcount", "one two three").ok(t).body, "{\"words\":3}\n")
	b.mrb("restart", "wordcount")
	equal(t, "reply", b.post("wordcount", strings.Repeat("word ", 1e6)).ok(t).body, "{\"words\":1000000}\n")
	equal(t, "status for an endless word", b.post("wordcount", strings.Repeat("w", 1e6)).status, 400)
}
