// Package spelling finds what a mistyped name was meant to be.
package spelling

// Nearest returns the position of the first name that is fewest edits from typed, if that is near enough to suggest.
func Nearest(typed string, names []string) (nearest int, ok bool) {
	// Two edits turn any name of three letters into most others.
	fewest := min(len(typed)/3, 2) + 1
	for i, name := range names {
		if len(typed)-len(name) >= fewest {
			continue // however long the argument, it costs nothing
		}
		if edits := Distance(typed, name); edits < fewest {
			nearest, fewest, ok = i, edits, true
		}
	}
	return nearest, ok
}

// Within reports whether at most so many edits turn a into b.
func Within(a, b string, edits int) bool {
	return max(len(a)-len(b), len(b)-len(a)) <= edits && Distance(a, b) <= edits
}

// Distance counts the insertions, deletions, replacements and swaps of neighbours that turn a into b.
func Distance(a, b string) int {
	table := make([][]int, len(a)+1)
	for i := range table {
		table[i] = make([]int, len(b)+1)
		for j := range table[i] {
			if i == 0 || j == 0 {
				table[i][j] = i + j
				continue
			}
			replace := table[i-1][j-1]
			if a[i-1] != b[j-1] {
				replace++
			}
			table[i][j] = min(replace, table[i-1][j]+1, table[i][j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				table[i][j] = min(table[i][j], table[i-2][j-2]+1)
			}
		}
	}
	return table[len(a)][len(b)]
}
