package config

import (
	"slices"
	"strings"
	"testing"
)

func TestSplitLine(t *testing.T) {
	// Bars separate arguments.
	for args, wantSize := range map[string]string{
		"64M|1 4 G0 G0 G1":                 "64M",
		"1024|1|4|G0|G0|G1":                "1024",
		"0|-1 (G0 G0 G1 4 0)":              "0",
		"4|-1|G0|G0|G1|4|8":                "4",
		"8|–1 (G0 G0 G1 4)":                "8",
		"big|1 4 G0 G0 G1":                 "big",
		"1.5G|G0 G0 G1":                    "1.5G",
		"64M":                              "64M",
		"1 4 G0 G0 G1|64M":                 "64M",
		"1|4|G0|G0|G1|4096":                "4096",
		"-1 G0 G0 G1 4|64M":                "64M",
		"-2|(G0 G0 G1 4)|(G1 G1 G0 4)|64M": "64M",
		"1 4 G0 G0 G1":                     "",
		"1|4|(G0|->|G0|->|G1)":             "",
		"1|4 G0 G0 G1":                     "",
		"-1|G0|G0|G1|4":                    "",
		"-1|G0|G0|G1|4|1M":                 "",
		"G0|G0|G1":                         "",
	} {
		given := strings.Split(args, "|")
		line, size := splitLine(given)
		whole := slices.Equal(slices.Concat(size, line), given) || slices.Equal(slices.Concat(line, size), given)
		if strings.Join(size, "|") != wantSize || !whole {
			t.Errorf("%s: got the size %q and the line %q", args, size, line)
		}
	}
}
