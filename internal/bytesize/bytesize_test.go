package bytesize

import (
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "0M": 0, "4": 4, "0100": 100, "08": 8, "64B": 64, "4k\r": 4096, "010K": 10240,
		"64M": 1 << 26, "64m": 1 << 26, "64MB": 1 << 26, "64MiB": 1 << 26, "64mib": 1 << 26,
		"1.5G": 3 << 29, "0.25K": 256, "5G": 5 << 30, "16384G": 1 << 44,
	} {
		if got, err := Parse(text); err != nil || got != want {
			t.Errorf("Parse(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for phrase, texts := range map[string][]string{
		"such as":          {"", "M", "-4", "+4", "0x100", "1e6", "1/2K", "4.000", "1,024", "1_024", "64 M", "64Mi", "64MM", "1T", "1.G", "4\u212a"},
		"at most 16384G":   {"16385G", "17592186044420", "99999999999G", "18446744073709551620"},
		"the next is 1004": {"1001", "1002", "1003"},
		"the next is 104":  {"0.1K"},
		"the next is 1028": {"1.0001K"},
		"multiple of 4":    {"1", "0.0000000000001G"},
	} {
		for _, text := range texts {
			if got, err := Parse(text); err == nil || !strings.Contains(err.Error(), phrase) {
				t.Errorf("Parse(%q) = %d, %v; want an error that says %q", text, got, err, phrase)
			}
		}
	}
}
