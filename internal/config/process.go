package config

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/shardcar/shardcar/internal/access"
	"github.com/shardcar/shardcar/internal/job"
)

// A process is a Config, and the settings that only go into making one.
type process struct {
	Config
	rules                  Rules
	files                  *files
	embedded, inImage      bool
	tls                    bool
	tlsCA, tlsCert, tlsKey []byte // PEM
	appURL                 *url.URL
	healthPath             string
	jobsFile               string
	tz                     string // the variable TZ
}

const (
	minSigningKey = 24  // bytes, by Standard Webhooks
	maxLabel      = 256 // bytes
)

func processSettings() table[process] {
	return slices.Concat(table[process]{{
		key: "zk_servers", traits: address,
		doc:   "The ZooKeeper servers, as `host:2181,host:2181`, optionally followed by `/chroot`. With neither this nor `SHARDCAR_POSTGRES_DSN`, the registry is embedded, and serves one machine.",
		parse: parseEnsemble,
	}, {
		key: "postgres_dsn", traits: guarded,
		doc:   "`postgres://user:password@host/database`: [PostgreSQL is the registry](registries.md), in place of ZooKeeper.",
		parse: field(anyText, func(p *process) *string { return &p.Postgres.DSN }),
	}, {
		key: "postgres_session_timeout", def: "15s",
		doc: "How long a silent instance lasts on PostgreSQL before it is taken for dead. At least `1s`.",
		parse: field(func(text string) (time.Duration, error) { return parseDuration(text, time.Second, 24*time.Hour) },
			func(p *process) *time.Duration { return &p.Postgres.SessionTimeout }),
	}, {
		key: "embedded", def: "false",
		doc:   "Says that this is the only replica. The embedded registry requires it in Kubernetes, in the image, and beside `SHARDCAR_NAMESPACE` or any `SHARDCAR_ZK_` or `SHARDCAR_POSTGRES_` setting, since each of several replicas would run every shard.",
		parse: field(parseBool, func(p *process) *bool { return &p.embedded }),
	}, {
		key: "in_image", def: "false",
		doc:   "The container image sets this, so that it asks for `SHARDCAR_EMBEDDED`. Do not set it yourself.",
		parse: field(parseBool, func(p *process) *bool { return &p.inImage }),
	}, {
		key: "zk_session_timeout", def: "15s",
		doc: "How long ZooKeeper waits before it takes a silent instance for dead. If the server allows only a different value, that one is used.",
		parse: field(func(text string) (time.Duration, error) { return parseDuration(text, time.Millisecond, 24*time.Hour) },
			func(p *process) *time.Duration { return &p.ZooKeeper.SessionTimeout }),
	}, {
		key: "zk_digest", traits: guarded | freeText, ifMeant: "put it in the file that SHARDCAR_ZK_DIGEST_FILE names",
		doc:   "The login for ZooKeeper, as `user:password`. New nodes are then private to it.",
		parse: field(checked(validDigest), func(p *process) *string { return &p.ZooKeeper.Digest }),
	}, {
		key: "zk_tls", def: "false",
		doc:   "Reach ZooKeeper over TLS. Any of the next three turns it on.",
		parse: field(parseBool, func(p *process) *bool { return &p.tls }),
	}, {
		key: "zk_tls_ca", unset: "the system's", traits: fromFile,
		doc:   "The authorities that vouch for ZooKeeper: a path, or PEM text.",
		parse: pemField(func(p *process) *[]byte { return &p.tlsCA }),
	}, {
		key: "zk_tls_cert", traits: fromFile,
		doc:   "The client certificate: a path, or PEM text.",
		parse: pemField(func(p *process) *[]byte { return &p.tlsCert }),
	}, {
		key: "zk_tls_key", traits: guarded,
		doc:   "Its private key: a path, or PEM text.",
		parse: pemField(func(p *process) *[]byte { return &p.tlsKey }),
	}, {
		key: "namespace", unset: "required with ZooKeeper or PostgreSQL, else `default`",
		doc:   "The name under which the registry keeps the jobs. Instances with the same namespace and job name share that job.",
		parse: field(checked(validRoot), func(p *process) *string { return &p.Namespace }),
	}, {
		key: "instance", unset: "the host name",
		doc:   "This instance's name. Two live instances may share one.",
		parse: field(checked(job.ValidInstance), func(p *process) *string { return &p.Instance }),
	}, {
		key: "label", traits: freeText, ifMeant: "leave them out",
		doc:   "Free text about this instance, such as its zone or size. `status` shows it, and `STRATEGY=app` gets it.",
		parse: field(oneLine(maxLabel), func(p *process) *string { return &p.Label }),
	}, {
		key: "data_dir", def: "./shardcar-data", traits: freeText, ifMeant: "rename the folder",
		doc:   "Where the embedded registry lives.",
		parse: field(anyText, func(p *process) *string { return &p.DataDir }),
	}, {
		key: "app_url", def: "http://127.0.0.1:8080", traits: address,
		doc:   "Where the sidecar reaches the app.",
		parse: field(parseURL, func(p *process) **url.URL { return &p.appURL }),
	}, {
		key: "app_health_path", unset: "a TCP connect", traits: address,
		doc:   "A path of the app that answers 2xx while it is healthy. An instance takes shards only while its app answers.",
		parse: field(optional(parsePath), func(p *process) *string { return &p.healthPath }),
	}, {
		key: "listen", def: "127.0.0.1:7420", traits: address,
		doc:   "The address of the API, the console, callbacks, probes and metrics. Any address but loopback requires `SHARDCAR_TOKEN` or `SHARDCAR_TOKENS_FILE`.",
		parse: field(optional(parseHostPort), func(p *process) *string { return &p.Listen }),
	}, {
		key: "pod_listen", traits: address,
		doc:   "A second address, which serves only probes, metrics and callbacks. It is safe to expose without a token.",
		parse: field(optional(parseHostPort), func(p *process) *string { return &p.PodListen }),
	}, {
		key: "callback_url", unset: "from `SHARDCAR_LISTEN`", traits: address,
		doc:   "Where the app reaches this sidecar, if it cannot use loopback.",
		parse: field(optional(parseBaseURL), func(p *process) *string { return &p.CallbackURL }),
	}, {
		key: "token", traits: guarded | freeText, ifMeant: "put it in the file that SHARDCAR_TOKEN_FILE names",
		doc:   "A bearer token of the API and the console, with the role `operate`. Probes and metrics stay open.",
		parse: field(checked(validToken), func(p *process) *string { return &p.Token }),
	}, {
		key: "tokens_file", traits: filePath,
		doc:   "The path of a YAML list of `{name, token, role}`: [tokens with roles](operating.md#tokens-and-roles).",
		parse: readTokens,
	}, {
		key: "signing_secret", traits: guarded,
		doc:   "The secret that [signs the calls](handlers.md#signatures): `whsec_` followed by base64. To rotate, give several, separated by commas or spaces.",
		parse: field(optional(parseSigningKeys), func(p *process) *[][]byte { return &p.SigningKeys }),
	}, {
		key: "drain_timeout", def: "25s",
		doc:   "How long open calls may take once draining starts. Those cut off follow `FAILOVER`.",
		parse: field(anyDuration, func(p *process) *time.Duration { return &p.DrainTimeout }),
	}, {
		key: "max_clock_skew", def: "1m",
		doc:   "An instance further than this from the registry's clock takes no work. `0` is off.",
		parse: field(anyDuration, func(p *process) *time.Duration { return &p.MaxClockSkew }),
	}, {
		key: "reconcile_interval", def: "1m",
		doc:   "How often the registry is read again, in case the news of a change was lost. `0` is off.",
		parse: field(anyDuration, func(p *process) *time.Duration { return &p.ReconcileInterval }),
	}, {
		key: "jobs_file", traits: filePath,
		doc:   "The path of a [jobs file](#the-jobs-file).",
		parse: field(anyText, func(p *process) *string { return &p.jobsFile }),
	}, {
		key: "history_dsn", traits: guarded,
		doc:   "The database for [a permanent copy of the history](history.md#a-permanent-copy): `postgres://...` or `mysql://...`.",
		parse: field(anyText, func(p *process) *string { return &p.HistoryDSN }),
	}}, alertSettings(), table[process]{{
		key: "log_level", def: "info",
		doc: "`debug`, `info`, `warn` or `error`.",
		parse: func(p *process, text string) error {
			level, err := parseChoice(strings.Replace(word(text), "warning", "warn", 1), "debug", "info", "warn", "error")
			return cmp.Or(err, p.LogLevel.UnmarshalText([]byte(level)))
		},
	}, {
		key: "log_format", unset: "`text` on a terminal, else `json`",
		doc:   "`text` or `json`.",
		parse: field(oneOf("text", "json"), func(p *process) *string { return &p.LogFormat }),
	}})
}

func loadProcess(env environment, rules Rules, r *report) *process {
	p, src := &process{rules: rules, files: r.files, tz: env.tz}, env.process
	processSettings().apply(p, src, r)

	p.chooseRegistry(env, r)
	if !src.has("instance") {
		p.Instance, _ = os.Hostname() // none is refused as empty
		if err := job.ValidInstance(p.Instance); err != nil {
			r.refuse(src.at("instance"), "must be set, since the host name %s won't do: a name %v", quote(p.Instance), err)
		}
	}
	if src.valid("listen") && !src.has("token") && !src.has("tokens_file") && !isLoopback(p.Listen) {
		r.refuse(src.at("listen"), "is not a loopback address, so it requires %s; for probes and metrics alone, use %s",
			src.spell("token"), src.spell("pod_listen"))
	}
	if src.has("tokens_file") && src.valid("tokens_file") && !slices.ContainsFunc(p.Tokens, func(t access.Token) bool { return t.Role == access.Operate }) {
		r.warn(src.at("tokens_file"), "no token has the role operate, so nobody can give this sidecar an order, not even shardcar drain")
	}
	if src.valid("listen", "pod_listen") && sharePort(p.Listen, p.PodListen) {
		r.refuse(src.at("pod_listen"), "must differ from %s in its port", src.spell("listen"))
	}
	if p.HistoryDSN != "" && rules.HistoryDSN != nil {
		if err := rules.HistoryDSN(p.HistoryDSN); err != nil {
			r.refuse(src.at("history_dsn"), "%v", err)
		}
	}
	for i, key := range p.SigningKeys {
		if len(key) < minSigningKey {
			r.warn(src.at("signing_secret"), "secret %d is short enough to guess: use %d random bytes or more", i+1, minSigningKey)
		}
	}
	p.checkAlertURL(src, r)
	p.checkMail(src, r)
	return p
}

func validToken(token string) error {
	if strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return errors.New("must be one line of printable ASCII")
	}
	return nil
}

func parseSigningKeys(text string) ([][]byte, error) {
	var keys [][]byte
	for i, piece := range fields(text) {
		encoded, ok := strings.CutPrefix(piece, "whsec_")
		key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
		if !ok || err != nil || len(key) == 0 {
			return nil, fmt.Errorf(`secret %d must be whsec_ followed by base64; make one with: echo "whsec_$(openssl rand -base64 32)"`, i+1)
		}
		keys = append(keys, key)
	}
	if keys == nil {
		return nil, errors.New("holds no secret")
	}
	return keys, nil
}
