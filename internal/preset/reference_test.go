package preset_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cli"
	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/preset"
	"github.com/go-transferbench/transferbench/internal/settings"
)

const referenceIntroduction = `# Settings

<!-- Generated from the declarations by: go test ./internal/preset -update -->

A setting can be an environment variable or a flag. A flag wins over a preset's positional argument, and that wins
over the environment. An empty variable counts as unset. A value outside its range is an error, and nothing runs.

A setting that is 0 or 1 also takes true, yes and on, or false, no and off, but no other number. Its flag alone means 1; to give a value,
join it with an equals sign, as in ` + "`--show-borders=0`" + `.

A kernel setting that is "tuned" is chosen for the GPU and the transfer. Settings that are only for AMD hardware draw one
warning and have no effect. The text header and the JSON show the values in effect.

## Misspelt variables

A variable whose name is a near miss of a setting's is reported with the name that was probably meant. A near miss differs
in case, in its underscores, by a letter or two in a word, or by a last word that is cut short or spelt out.

| Near miss of | Example | Result |
|---|---|---|
| A name that begins with EXPECT_, LIMIT_ or TB_ | EXPECT_GPU, LIMIT_BIDIR, TB_MASTER_ADDRESS | An error, and nothing runs |
| Any other name | NUM_ITERATION | A warning |

Other programs' variables, such as HF_TOKEN, TB_LOG_DIR or LIMIT_MEMORY, are left alone. If one is mistaken for a near miss,
start transferbench with ` + "`env -u NAME`" + `.
`

func TestSettingsReferenceIsCurrent(t *testing.T) {
	var page strings.Builder
	page.WriteString(referenceIntroduction)
	for _, group := range settings.Common() {
		fmt.Fprintf(&page, "\n## %s\n\n%s", group.Title, settingTable(group.Describe()))
	}
	// Presets that differ only in what they fix share a table.
	var tables []string
	presets := map[string][]command.Command{}
	for _, p := range cli.Commands() {
		if len(p.Settings) == 0 {
			continue
		}
		open := slices.DeleteFunc(slices.Clone(p.Settings), func(s settings.Any) bool { return s.Describe().Fixed })
		table := settingTable(settings.Group{Settings: open}.Describe())
		if presets[table] == nil {
			tables = append(tables, table)
		}
		presets[table] = append(presets[table], p)
	}
	for _, table := range tables {
		var names []string
		var fixed strings.Builder
		for _, p := range presets[table] {
			names = append(names, p.Name)
			for _, d := range p.Group().Describe() {
				if d.Fixed {
					fmt.Fprintf(&fixed, "- `%s` always has `%s=%s`.\n", p.Name, d.Name, d.Default)
				}
			}
		}
		fmt.Fprintf(&page, "\n## Settings of %s\n\n%s", strings.Join(names, ", "), table)
		if fixed.Len() > 0 {
			fmt.Fprintf(&page, "\n%s", &fixed)
		}
	}
	preset.Golden(t, "../../docs/settings.md", page.String())
}

func settingTable(list []settings.Description) string {
	table := "| Variable | Flag | Default | Range | Meaning |\n|---|---|---|---|---|\n"
	for _, d := range list {
		variable, flag := "", ""
		if names := d.Variables(); names != nil {
			variable = "`" + strings.Join(names, "`, formerly `") + "`"
		}
		if d.Flag() != "" {
			flag = "`--" + d.Flag() + "`"
		}
		if d.Source == settings.ArgumentOnly {
			flag = "the argument `" + d.Name + "`"
		}
		table += fmt.Sprintf("| %s | %s | %s | %s | %s |\n", variable, flag, d.DefaultText(), d.Range, strings.TrimSpace(d.Help+". "+d.Detail))
	}
	return table
}

// One flag serves every preset that has a setting of its name.
func TestDeclarationsAgree(t *testing.T) {
	isSwitch := map[string]bool{}
	for _, p := range cli.Commands() {
		if p.Summary == "" || !strings.HasPrefix(p.Example, p.Name+" ") {
			t.Errorf("%s lacks a summary or an example", p.Name)
		}
		if _, _, err := p.Resolve(nil, settings.Input{Getenv: func(string) string { return "" }}); err != nil {
			t.Errorf("%s refuses its own defaults: %v", p.Name, err)
		}
		for _, group := range append(settings.Common(), p.Group()) {
			for _, d := range group.Describe() {
				if earlier, seen := isSwitch[d.Name]; seen && earlier != d.Switch {
					t.Errorf("%s is a switch in only some presets", d.Name)
				}
				isSwitch[d.Name] = d.Switch
			}
		}
	}
}
