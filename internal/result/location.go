package result

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-transferbench/transferbench/internal/machine/fabric"
	"github.com/go-transferbench/transferbench/transfer"
)

// SplitRank cuts the rank off a location as it is written: "R2G3" gives 2 and "G3". One without a rank is on rank 0.
func SplitRank(location string) (rank int, rest string) {
	if digits, ranked := strings.CutPrefix(location, "R"); ranked {
		rest = strings.TrimLeft(digits, "0123456789")
		if rank, err := strconv.Atoi(digits[:len(digits)-len(rest)]); err == nil {
			return rank, rest
		}
	}
	return 0, location
}

// RankPart returns the rank that a location begins with, as it is written: "R2", or nothing in a run with one rank.
func RankPart(location string) string {
	_, rest := SplitRank(location)
	return location[:len(location)-len(rest)]
}

var writtenRank = regexp.MustCompile(`R\d+`)

// KindOf returns the letters of a location, without its rank.
func KindOf(location string) string {
	_, rest := SplitRank(location)
	if strings.Contains(rest, "R") {
		rest = writtenRank.ReplaceAllString(rest, "")
	}
	return strings.TrimRight(rest, "0123456789")
}

// SoleRank returns the rank of a finding's part, unless that is a pair on two ranks.
func SoleRank(part string) (rank int, ok bool) {
	first, second, isPair := strings.Cut(part, "-")
	rank, _ = SplitRank(first)
	other, _ := SplitRank(second)
	return rank, !isPair || rank == other
}

// Whereabouts says on which hosts a part is, and what its adapters are called there.
// It says nothing of a GPU or a node in a run with one rank.
func Whereabouts(machine transfer.Topology, part string) (sentences []string) {
	for end := range strings.SplitSeq(part, "-") {
		rank, rest := SplitRank(end)
		own := machine.Rank(rank)
		switch {
		case own == nil:
		case strings.HasPrefix(rest, string(transfer.NIC)), strings.HasPrefix(rest, string(transfer.TCP)):
			index, _ := strconv.Atoi(rest[1:]) // parts are ours, and have one
			adapter := fabric.FindAdapter(&machine, transfer.Exe{Rank: rank, Kind: transfer.ExeKind(rest[0]), Index: index})
			sentences = append(sentences, fmt.Sprintf("%s is %s on %s", end, JoinNonEmpty(" at ", adapter.Name, adapter.PCI), own.Host))
		case machine.NumRanks() > 1:
			sentences = append(sentences, fmt.Sprintf("%s is on %s", end, own.Host))
		}
	}
	return sentences
}
