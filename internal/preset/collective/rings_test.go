package collective

import (
	"slices"
	"testing"
)

func TestStrided(t *testing.T) {
	for step, want := range map[int][]int{
		0: {0, 1, 2, 3, 4, 5, 6, 7}, 1: {0, 1, 2, 3, 4, 5, 6, 7}, 2: {0, 2, 4, 6, 1, 3, 5, 7}, 3: {0, 3, 6, 1, 4, 7, 2, 5},
		12: {0, 4, 1, 5, 2, 6, 3, 7}, -1: {0, 7, 6, 5, 4, 3, 2, 1},
	} {
		if got := strided(8, step); !slices.Equal(got, want) {
			t.Errorf("a step of %d gives %v, want %v", step, got, want)
		}
	}
}
