package partition

// ByKey splits items by a key, in the order in which the keys first appear.
func ByKey[S ~[]T, T any, K comparable](items S, key func(T) K) (groups []S) {
	at := map[K]int{}
	for _, item := range items {
		k := key(item)
		if _, ok := at[k]; !ok {
			at[k], groups = len(groups), append(groups, nil)
		}
		groups[at[k]] = append(groups[at[k]], item)
	}
	return groups
}
