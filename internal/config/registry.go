package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// registryOf gives the setting that turns on the shared registry which key belongs to, or "".
func registryOf(key string) string {
	switch {
	case strings.HasPrefix(key, "zk_"):
		return "zk_servers"
	case strings.HasPrefix(key, "postgres_"):
		return "postgres_dsn"
	}
	return ""
}

func concernsRegistry(key string) bool {
	return registryOf(key) != "" || slices.Contains([]string{"namespace", "embedded", "in_image", "data_dir"}, key)
}

// chooseRegistry checks that the settings name one registry.
func (p *process) chooseRegistry(env environment, r *report) {
	src, chosen := env.process, ""
	switch onPostgres := src.has("postgres_dsn"); {
	case onPostgres && src.has("zk_servers"):
		r.refuse(src.at("postgres_dsn"), "cannot be set beside %s: a namespace has one registry. To change it, see shardcar export --help", src.spell("zk_servers"))
		return
	case onPostgres:
		chosen = "postgres_dsn"
		p.usePostgres(src, r)
	case src.has("zk_servers"):
		chosen = "zk_servers"
		p.useZooKeeper(src, r)
	default:
		p.useEmbedded(src, env.kubernetes, r)
	}
	if chosen != "" && !src.has("namespace") {
		r.refuse(src.at("namespace"), "is required with %s: it is the root node of this service's jobs, such as shop", src.spell(chosen))
	}
	if chosen != "" && p.embedded {
		r.warn(src.at("embedded"), "has no effect with %s", src.spell(chosen))
	}
	for _, key := range slices.Sorted(maps.Keys(src.values)) {
		if owner := registryOf(key); owner != "" && owner != chosen && (chosen != "" || p.embedded) {
			r.warn(&value{where: src.spell(key), hidden: true}, "has no effect without %s", src.spell(owner))
		}
	}
}

func (p *process) usePostgres(src *source, r *report) {
	if p.Postgres.DSN != "" && p.rules.PostgresDSN != nil {
		if err := p.rules.PostgresDSN(p.Postgres.DSN); err != nil {
			r.refuse(src.at("postgres_dsn"), "%v", err)
		}
	}
}

// useEmbedded refuses the embedded registry wherever there is a sign of several replicas.
func (p *process) useEmbedded(src *source, kubernetes bool, r *report) {
	p.Namespace = cmp.Or(p.Namespace, "default")
	sign, missing, other := "", "zk_servers", "postgres_dsn"
	for _, key := range slices.Sorted(maps.Keys(src.values)) {
		if registryOf(key) != "" || key == "namespace" {
			sign = "with " + src.spell(key)
		}
		if registryOf(key) == other {
			missing, other = other, missing
		}
	}
	if kubernetes || p.inImage {
		sign = "in Kubernetes and in the image"
	}
	if sign != "" && !p.embedded && src.valid("embedded") {
		r.refuse(src.at(missing), "is required %s, but is missing or empty. Without it or %s every replica runs every shard; "+
			"if there is only ever one replica, set %s=true", sign, src.spell(other), src.spell("embedded"))
	}
}
