package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cli"
	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/settings"
)

// written returns the command, and a folder with its page and completions.
func written(t *testing.T) (*program, string) {
	t.Helper()
	c := describe()
	c.Version, c.Date = "v1.2.3", "2026-01-02"
	folder := t.TempDir()
	if err := write(c, folder); err != nil {
		t.Fatal(err)
	}
	return c, folder
}

func TestEveryFileHasWhatHelpHas(t *testing.T) {
	c, folder := written(t)
	help := "  --format \n  --version \n"
	for _, g := range settings.Common() {
		help += command.SettingsHelp(g)
	}
	var names []string
	for _, p := range cli.Commands() {
		help += command.SettingsHelp(p.Group())
		names = append(names, p.Name)
	}
	for _, flag := range regexp.MustCompile(`(?m)^  --([\w-]+)`).FindAllStringSubmatch(help, -1) {
		names = append(names, flag[1])
	}
	if len(names) < 100 || len(c.Usage) < 3 || !strings.Contains(c.About, "SIZE") {
		t.Fatalf("the help was not understood: %d names, the usage %q, and %q", len(names), c.Usage, c.About)
	}
	for _, place := range places {
		text, err := os.ReadFile(filepath.Join(folder, place))
		if err != nil {
			t.Fatal(err)
		}
		plain := strings.NewReplacer(`\fB`, "", `\-`, "-", "--", " ").Replace(strings.ReplaceAll(string(text), `\-\-`, " "))
		words := regexp.MustCompile(`[\w-]+`).FindAllString(plain, -1)
		for _, name := range names {
			if !slices.Contains(words, name) {
				t.Errorf("%s lacks %s", place, name)
			}
		}
	}
}

func TestEveryChoiceIsAccepted(t *testing.T) {
	c, _ := written(t)
	offered := map[string][]string{}
	for _, o := range c.Valued() {
		offered[o.Flag] = o.Choices
	}
	for flag, one := range map[string]string{"format": "html", "simulate": "hgx-h100", "level": "acceptance", "load": "none", "wordsizes": "4"} {
		if !slices.Contains(offered[flag], one) {
			t.Errorf("--%s offers %q, without %s", flag, offered[flag], one)
		}
	}
	for _, p := range c.Presets {
		for _, o := range slices.Concat(c.Common()[len(c.Flags):], p.Options) {
			for _, choice := range offered[o.Flag] {
				_, err := settings.Resolve(p.Group(), settings.Input{Flags: map[string]string{o.Flag: choice}, Getenv: func(string) string { return "" }})
				if err != nil {
					t.Errorf("%s --%s %s: %v", p.Name, o.Flag, choice, err)
				}
			}
		}
	}
}

func TestThePageHasTheExitCodesOfTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/output.md")
	if err != nil {
		t.Fatal(err)
	}
	page, err := templateFiles.ReadFile("templates/page.1")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(manual), "## Exit codes\n")
	section, _, _ = strings.Cut(section, "\n## ")
	rows := regexp.MustCompile(`(?m)^\| (\d[\d, ]*) \|.*\| (.+) \|$`).FindAllStringSubmatch(section, -1)
	if len(rows) < 5 {
		t.Fatalf("found %d exit codes in the manual", len(rows))
	}
	for _, row := range rows {
		if want := ".B " + row[1] + "\n" + row[2] + ".\n"; !strings.Contains(string(page), want) {
			t.Errorf("templates/page.1 lacks:\n%s", want)
		}
	}
}
