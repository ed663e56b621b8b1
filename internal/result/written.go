package result

// SplitRank cuts the rank off a location as it is written. Use the fields of [Location] instead.
func SplitRank(location string) (rank int, rest string) {
	return max(ParseLocation(location).Rank, 0), location[len(RankPart(location)):]
}

// RankPart returns the rank that a location begins with. Use [Location.WholeRank] instead.
func RankPart(location string) string { return ParseLocation(location).WholeRank().String() }
