package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/shardcar/shardcar/internal/job"
)

// parseShardParameters leaves out empty values, which mean the same as none.
func parseShardParameters(text string) (map[int]string, error) {
	read := splitPairs
	if strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{") {
		read = parsePairs
	}
	pairs, err := read(text)
	if err != nil {
		return nil, err
	}
	parameters := make(map[int]string, len(pairs))
	for _, p := range pairs {
		item, err := parseInt(strings.TrimSpace(p.key), 0, job.MaxShards-1)
		if err != nil {
			return nil, fmt.Errorf("item %s %w", quote(p.key), err)
		}
		if _, twice := parameters[item]; twice {
			return nil, fmt.Errorf("item %d is given twice", item)
		}
		parameters[item] = p.text
	}
	maps.DeleteFunc(parameters, func(_ int, text string) bool { return text == "" })
	if len(parameters) == 0 {
		return nil, nil
	}
	return parameters, nil
}

// anotherItem matches, inside a value, an item that follows some other separator than a comma.
var anotherItem = regexp.MustCompile(`([\s\p{Zs};|&，、；])\s*\d+\s*[=＝]`)

func splitPairs(text string) ([]pair, error) {
	var pairs []pair
	for piece := range strings.SplitSeq(text, ",") {
		if piece = strings.TrimSpace(piece); piece == "" {
			continue
		}
		key, text, ok := strings.Cut(piece, "=")
		if !ok {
			return nil, fmt.Errorf(`%s is not item=value, as in 0=eu,1=us; for values with commas use JSON, as in ["a,b", "c"]`, quote(piece))
		}
		if found := anotherItem.FindStringSubmatch(text); found != nil {
			return nil, fmt.Errorf(`separate the items with plain commas, as in 0=eu,1=us, and not with %q. If that is part of one value, use JSON, as in ["a;1=b"]`, found[1])
		}
		pairs = append(pairs, pair{key, strings.TrimSpace(text)})
	}
	return pairs, nil
}

// formatShardParameters uses JSON only where the short form would lose something.
func formatShardParameters(parameters map[int]string) string {
	pieces := make([]string, 0, len(parameters))
	for _, item := range slices.Sorted(maps.Keys(parameters)) {
		text := parameters[item]
		if strings.Contains(text, ",") || text != trim(text) || anotherItem.MatchString(text) {
			return toJSON(parameters)
		}
		pieces = append(pieces, strconv.Itoa(item)+"="+text)
	}
	return strings.Join(pieces, ",")
}

// checkParameters holds the parameters against the shard count and the size limit.
func checkParameters(shape *job.Shape, src *source, r *report) {
	size, key := 0, "parameter"
	if shape.Parameter != "" {
		size = len(toJSON(shape.Parameter))
	}
	if len(shape.ShardParameters) > 0 {
		own := len(toJSON(shape.ShardParameters))
		if own > size {
			key = "shard_parameters"
		}
		size += own
		if last := slices.Max(slices.Collect(maps.Keys(shape.ShardParameters))); last >= shape.Shards && src.valid("shards", "shard_parameters") {
			r.refuse(src.at("shard_parameters"), "item %d is beyond the shard count: %s is %d, and items count from 0", last, src.spell("shards"), shape.Shards)
		}
	}
	if size > job.MaxParameters {
		r.refuse(src.at(key), "the job's parameters take %s bytes as JSON, over the limit of %d KiB", thousands(size), job.MaxParameters>>10)
	}
}
