package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mattn/go-shellwords"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/must"
)

var (
	codeBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	codeSpan  = regexp.MustCompile("`(etcdlab [^`]+)`")
	// commandLine ends where the shell would take over.
	commandLine = regexp.MustCompile(`(?m)^\s*(?:bin/|mpirun .* )?etcdlab ((?:[^#>|'\n]|'[^']*')+)`)
	// makeTarget matches a call of make in a script or a code span, and each way of naming a set of figures.
	makeTarget = regexp.MustCompile("(?m)(?:^make |`make |OF=|\\(Set `|the set `)([a-z-]+)[\\s`]")
	mdLink     = regexp.MustCompile(`\]\(([^)#:]*)(#[^)]*)?\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.+)`)
)

func manualPages() []string {
	return slices.Concat(must.Get(filepath.Glob("../../*.md")), must.Get(filepath.Glob("../../docs/*.md")), must.Get(filepath.Glob("../../examples/*.md")))
}

func commandsIn(script string) (commands []string) {
	for _, match := range commandLine.FindAllStringSubmatch(strings.ReplaceAll(script, "\\\n", " "), -1) {
		commands = append(commands, match[1])
	}
	return commands
}

// parse fails for a command, a flag or a value that etcdlab does not know.
func parse(line string) error {
	words, err := shellwords.Parse(line)
	if err != nil {
		return err
	}
	if len(words) == 0 || words[0] == "COMMAND" || words[0] == "completion" {
		return nil
	}
	cmd, flags, err := rootCommand().Find(words)
	if err != nil {
		return err
	}
	if last := len(flags) - 1; last >= 0 && cmd.Flags().Lookup(strings.TrimPrefix(flags[last], "--")) != nil {
		flags = flags[:last] // The text names a flag, and gives it no value.
	}
	return cmd.Flags().ParseAll(flags, func(flag *pflag.Flag, value string) error {
		if flag.Value.Type() == "func" { // Its value is a file on the reader's machine.
			return nil
		}
		return flag.Value.Set(value)
	})
}

func TestManualsCommandsParse(t *testing.T) {
	t.Parallel()
	scripts := map[string]string{}
	for _, page := range manualPages() {
		text := string(must.Get(os.ReadFile(page)))
		for _, match := range slices.Concat(codeBlock.FindAllStringSubmatch(text, -1), codeSpan.FindAllStringSubmatch(text, -1)) {
			scripts[page] += match[1] + "\n"
		}
	}
	var addExamples func(*cobra.Command)
	addExamples = func(cmd *cobra.Command) {
		scripts[cmd.CommandPath()+" --help"] = cmd.Example
		for _, child := range cmd.Commands() {
			addExamples(child)
		}
	}
	addExamples(rootCommand())

	parsed := 0
	for where, script := range scripts {
		for _, line := range commandsIn(script) {
			if parsed++; parse(line) != nil {
				t.Errorf("%s: etcdlab %s: %v", where, line, parse(line))
			}
		}
	}
	if parsed < 50 || parse("bench locks --thraeds 2") == nil || parse("check --traps nonesuch --ttl 2") == nil {
		t.Errorf("only %d commands were found, or a wrong one parses", parsed)
	}
}

func TestManualsMakeTargetsExist(t *testing.T) {
	t.Parallel()
	var rules string
	for _, file := range append(must.Get(filepath.Glob("../../scripts/*.mk")), "../../Makefile") {
		rules += "\n" + string(must.Get(os.ReadFile(file)))
	}
	found := 0
	for _, page := range manualPages() {
		for _, match := range makeTarget.FindAllStringSubmatch(string(must.Get(os.ReadFile(page))), -1) {
			if found++; !strings.Contains(rules, "\n"+match[1]+":") {
				t.Errorf("%s: make has no target %s", page, match[1])
			}
		}
	}
	if found < 10 {
		t.Errorf("only %d targets were found", found)
	}
}

func TestManualsLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	for _, page := range manualPages() {
		for _, link := range mdLink.FindAllStringSubmatch(string(must.Get(os.ReadFile(page))), -1) {
			target := filepath.Join(filepath.Dir(page), link[1])
			if link[1] == "" {
				target = page
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if link[2] != "" && !slices.Contains(anchorsOf(target), link[2]) {
				t.Errorf("%s: %s has no heading %s", page, target, link[2])
			}
		}
	}
}

func anchorsOf(page string) (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(string(must.Get(os.ReadFile(page))), -1) {
		plain := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(match[1]), "")
		anchors = append(anchors, "#"+strings.ReplaceAll(plain, " ", "-"))
	}
	return anchors
}
