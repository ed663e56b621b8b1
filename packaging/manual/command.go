package main

import (
	"regexp"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/cli"
	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/render"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/internal/sim"
)

// program is what the templates say of the program.
type program struct {
	Version, Date string
	// Usage has a form of the command line and its meaning in each row. About is the prose after it.
	Usage [][]string
	About string
	// Flags are not settings. Groups are the settings that every preset has.
	Flags   []option
	Groups  []group
	Presets []presetOptions
}

type group struct {
	Title   string
	Options []option
}

type presetOptions struct {
	command.Command
	Options []option
}

// An option is a flag, a variable or both.
type option struct {
	// Flag and Short have no dashes. Value is the placeholder, and empty for a switch.
	Flag, Short, Value string
	Variables          []string
	Help, Detail       string
	Range, Default     string
	// Choices are the values to offer, and Files reports that a file's name is one too.
	Choices []string
	Files   bool
}

var usageRow = regexp.MustCompile(`(?m)^  transferbench (.*?)  +(.+)\n`)

func describe() *program {
	var c program
	for _, row := range usageRow.FindAllStringSubmatch(cli.Synopsis, -1) {
		c.Usage = append(c.Usage, row[1:])
	}
	_, c.About, _ = strings.Cut(cli.Synopsis, "\n\n")
	for _, f := range cli.Flags() {
		o := option{Flag: f.Name, Value: f.Placeholder, Help: f.Help, Files: f.Placeholder == "FILE"}
		switch f.Name {
		case "help":
			o.Short = "h"
		case "format":
			for _, format := range render.Formats {
				o.Choices = append(o.Choices, format.Name)
			}
		case "simulate":
			o.Choices, o.Files = sim.Profiles(), true
		}
		c.Flags = append(c.Flags, o)
	}
	for _, g := range settings.Common() {
		if list := options(g); len(list) > 0 {
			c.Groups = append(c.Groups, group{g.Title, list})
		}
	}
	for _, p := range cli.Commands() {
		c.Presets = append(c.Presets, presetOptions{p, options(p.Group())})
	}
	return &c
}

func options(g settings.Group) []option {
	var list []option
	for _, d := range command.Settable(g) {
		o := option{Flag: d.Flag(), Variables: d.Variables(), Help: d.Help, Detail: d.Detail, Range: d.Range, Default: d.DefaultText()}
		if !d.Switch {
			o.Value, o.Choices = "X", d.Choices
			o.Files = d.Range == settings.Path.Range || d.Range == settings.Text.Range
		}
		list = append(list, o)
	}
	return list
}

// Common returns the flags that are offered after every preset.
func (c *program) Common() []option {
	list := slices.Clone(c.Flags)
	for _, g := range c.Groups {
		list = append(list, g.Options...)
	}
	return distinctFlags(list)
}

// Own returns the flags that a preset adds to the common ones.
func (c *program) Own(p presetOptions) []option {
	common := c.Common()
	return distinctFlags(slices.Concat(common, p.Options))[len(common):]
}

// Valued returns every flag that takes a value, since a preset's flag may come before its name.
func (c *program) Valued() []option {
	list := c.Common()
	for _, p := range c.Presets {
		list = append(list, p.Options...)
	}
	return slices.DeleteFunc(distinctFlags(list), func(o option) bool { return o.Value == "" })
}

func distinctFlags(list []option) []option {
	seen := map[string]bool{"": true}
	return slices.DeleteFunc(list, func(o option) bool {
		again := seen[o.Flag]
		seen[o.Flag] = true
		return again
	})
}
