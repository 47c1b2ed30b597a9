package job

import (
	"cmp"
	"slices"
	"unicode/utf16"
)

// assign deals count shards to members, which are ids in descending order, and
// returns each shard's owner as an index into them. owner gives a shard's
// present owner.
func assign(strategy Strategy, name string, count int, members []string, owner func(item int) string) []int {
	n := len(members)
	if n == 0 {
		return nil
	}
	hash := int(javaHash(name))
	switch {
	case strategy == Sticky:
		return sticky(name, count, members, owner)
	case strategy == Odevity && hash%2 == 0:
		return average(count, n, func(i int) int { return n - 1 - i })
	case strategy == RoundRobin:
		return average(count, n, func(i int) int { return (i + max(hash, -hash)) % n })
	}
	return average(count, n, func(i int) int { return i })
}

// average gives each position a block of shards, and the first positions one
// more from the remainder. member maps a position to a member.
func average(count, n int, member func(position int) int) []int {
	owners := make([]int, count)
	block := count / n
	for item := range owners {
		if item < block*n {
			owners[item] = member(item / block)
		} else {
			owners[item] = member(item - block*n)
		}
	}
	return owners
}

// javaHash is Java's String.hashCode.
func javaHash(s string) int32 {
	var hash int32
	for _, unit := range utf16.Encode([]rune(s)) {
		hash = 31*hash + int32(unit)
	}
	return hash
}

// sticky evens the shards out with the fewest moves. The exception is a job with
// one shard, or with shards for under half of the members. Those go to the members
// that its name favours, or the first instances to start would keep all such jobs.
func sticky(name string, count int, members []string, owner func(int) string) []int {
	index := make(map[string]int, len(members))
	favours := make([]uint64, len(members))
	ranked := make([]int, len(members))
	for i, id := range members {
		index[id], favours[i], ranked[i] = i, favour(name, id), i
	}
	base, extra := count/len(members), count%len(members)

	// The extra shards go where they already are.
	surplus := make([]int, len(members))
	if count > 1 && 2*count >= len(members) {
		held := make([]int, len(members))
		for item := range count {
			if i, ok := index[owner(item)]; ok {
				held[i]++
				surplus[i] = min(1, max(0, held[i]-base))
			}
		}
	}
	slices.SortStableFunc(ranked, func(a, b int) int {
		return cmp.Or(cmp.Compare(surplus[b], surplus[a]), cmp.Compare(favours[b], favours[a]))
	})
	room := make([]int, len(members))
	for rank, i := range ranked {
		room[i] = base
		if rank < extra {
			room[i]++
		}
	}

	owners := make([]int, count)
	var unplaced []int
	for item := range owners {
		if i, ok := index[owner(item)]; ok && room[i] > 0 {
			owners[item] = i
			room[i]--
		} else {
			unplaced = append(unplaced, item)
		}
	}
	for _, item := range unplaced {
		for room[ranked[0]] == 0 {
			ranked = ranked[1:]
		}
		owners[item] = ranked[0]
		room[ranked[0]]--
	}
	return owners
}
