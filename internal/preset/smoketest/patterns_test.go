package smoketest

import (
	"slices"
	"testing"
)

func TestSmokeTestList(t *testing.T) {
	for text, want := range map[string][]int{
		"dma": {1, 2, 3, 4, 5, 6, 7, 8}, "gfx": {9, 10, 11, 12, 13, 14, 15, 16}, "fast": {1, 2, 7, 8, 9, 10, 15, 16},
		"16, 3-5,7-7": {16, 3, 4, 5, 7},
		"0":           nil, "17": nil, "5-3": nil, "-3": nil, "3-": nil, "1-2-3": nil, "1,,2": nil, "slow": nil,
	} {
		if got, ok := smokeTestList.Parse(text); !slices.Equal(got, want) || ok != (want != nil) {
			t.Errorf("%q gives %v and %t, want %v", text, got, ok, want)
		}
	}
}
