package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/result"
)

func TestBlameLinks(t *testing.T) {
	type ends = [2]string
	has := func(l ends, prefix string) bool {
		return strings.HasPrefix(l[0], prefix) || strings.HasPrefix(l[1], prefix)
	}
	for name, c := range map[string]struct {
		ranks int
		isBad func(ends) bool
		want  string
	}{
		"nothing":             {3, func(ends) bool { return false }, ""},
		"an adapter":          {3, func(l ends) bool { return has(l, "R2I1") }, "R2I1"},
		"its cable":           {3, func(l ends) bool { return has(l, "R2I1") && l[0] != l[1] }, "R2I1"},
		"one of two ranks":    {2, func(l ends) bool { return has(l, "R1I0") }, "R1I0"},
		"two adapters":        {3, func(l ends) bool { return has(l, "R0I0") || has(l, "R1I0") }, "R0I0 R1I0"},
		"a rank":              {3, func(l ends) bool { return has(l, "R1I") }, "R1"},
		"a rank of two":       {2, func(l ends) bool { return has(l, "R1I") }, "R1"},
		"the route of two":    {2, func(l ends) bool { return has(l, "R0I") && has(l, "R1I") }, "R0-R1"},
		"an end now and then": {6, func(l ends) bool { return l[0] == "R0I1" && slices.Contains([]string{"R1I0", "R2I0", "R4I1"}, l[1]) }, "R0I1"},
		"a pair of ranks":     {11, func(l ends) bool { return has(l, "R10I") && has(l, "R2I") }, "R2-R10"},
		"a rank and a link":   {3, func(l ends) bool { return has(l, "R1I") || l == ends{"R0I0", "R2I1"} }, "R1 R0I0-R2I1"},
		"a pair with rank 0":  {3, func(l ends) bool { return has(l, "R0I") && has(l, "R2I") }, "R0-R2"},
		"two links of an end": {3, func(l ends) bool { return l[0] == "R0I0" && strings.HasPrefix(l[1], "R1") }, "R0I0-R1I0 R0I0-R1I1"},
	} {
		var links []Link[Location]
		bad := 0
		for a := range 2 * c.ranks {
			for b := a; b < 2*c.ranks; b++ {
				if l := (ends{fmt.Sprintf("R%dI%d", a/2, a%2), fmt.Sprintf("R%dI%d", b/2, b%2)}); c.isBad(l) {
					links, bad = append(links, LinkOf(result.PartOf(result.ParseLocation(l[0]), result.ParseLocation(l[1])), Bad)), bad+1
				} else {
					links = append(links, LinkOf(result.PartOf(result.ParseLocation(l[0]), result.ParseLocation(l[1])), Sound))
				}
			}
		}
		var parts []string
		explained := map[int]bool{}
		for _, culprit := range BlameLinks(links) {
			parts = append(parts, culprit.Part().String())
			for _, i := range culprit.Links {
				explained[i] = true
			}
		}
		if got := strings.Join(parts, " "); got != c.want || len(explained) != bad {
			t.Errorf("%s: got %q for %d of %d links, want %q", name, got, len(explained), bad, c.want)
		}
	}
}
