package transferbench_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	link    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)`)
	// notInAnchor is what GitHub drops from a heading to name it.
	notInAnchor = regexp.MustCompile(`[^\w -]`)
)

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestLinksLeadSomewhere(t *testing.T) {
	manual, _ := filepath.Glob("docs/*.md")
	if len(manual) == 0 {
		t.Fatal("there is no manual")
	}
	for _, page := range manual {
		if !strings.Contains(readText(t, "README.md"), "]("+page+")") {
			t.Errorf("the README does not list %s", page)
		}
	}
	for _, page := range append(manual, "README.md", "CHANGELOG.md", "CONTRIBUTING.md") {
		for _, match := range link.FindAllStringSubmatch(readText(t, page), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchors(readText(t, target)), anchor) {
				t.Errorf("%s: %s has no heading #%s", page, target, anchor)
			}
		}
	}
}

func anchors(page string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}
