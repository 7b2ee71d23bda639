package main

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/mattn/go-shellwords"

	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/render"
	"github.com/etcdlab/etcdlab/scenarios"
)

func lastLine(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return lines[len(lines)-1]
}

func TestLastLineSaysHowToSeeEverything(t *testing.T) {
	t.Parallel()
	file := must.Get(report.Load("../../report/testdata/schema1-locks.json"))
	saved := t.TempDir() + "/it's saved.json"
	must.Do(report.Save(saved, file))
	printed := func(savedAt string) string {
		var text strings.Builder
		must.Do((&printer{format: render.Table}).file(&text, file, savedAt))
		return text.String()
	}
	for savedAt, want := range map[string]string{"": "was not saved", os.DevNull: "the same command"} {
		if line := lastLine(printed(savedAt)); !strings.Contains(line, want) || !strings.Contains(line, "--verbose") {
			t.Errorf("%q: got %s", savedAt, line)
		}
	}

	_, command, _ := strings.Cut(lastLine(printed(saved)), ": etcdlab ")
	var got, everything strings.Builder
	root := rootCommand()
	root.SetArgs(must.Get(shellwords.Parse(command)))
	root.SetOut(&got)
	root.SetErr(io.Discard)
	must.Do(root.ExecuteContext(t.Context()))
	must.Do(render.Table.Write(&everything, file))
	if got.String() != everything.String() || got.Len() <= len(printed(saved)) {
		t.Errorf("etcdlab %s printed:\n%s", command, &got)
	}
}

func TestDefaultRunsFitOnAScreen(t *testing.T) {
	skipIfShort(t, "runs every experiment")
	limits := map[string]int{"reproduce": 80, "check": 80}
	for _, bench := range scenarios.Benches {
		limits["bench "+bench.Name] = 20
	}
	for command, limit := range limits {
		t.Run(command, func(t *testing.T) {
			// A busy machine may leave a run inconclusive, and its report has to fit then too.
			p := start(t, append(strings.Fields(command), "--trials=1")...)
			_ = p.Wait()
			text := p.stdout.String()
			if lines := strings.Count(text, "\n"); lines > limit || lines < 5 || !strings.Contains(lastLine(text), "--verbose") {
				t.Errorf("%d lines, and the limit is %d:\n%s\n%s", lines, limit, text, &p.stderr)
			}
		})
	}
}
