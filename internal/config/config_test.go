package config

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/shardcar/shardcar/internal/access"
	"github.com/shardcar/shardcar/internal/job"
)

// env prefixes variables with SHARDCAR_, and declares a job unless they rename it.
func env(variables ...string) []string {
	environ := []string{"SHARDCAR_JOB_NAME=billing", "SHARDCAR_INSTANCE=pod-a"}
	for _, v := range variables {
		if !strings.HasPrefix(v, "KUBERNETES_") && !strings.HasPrefix(v, "TZ=") {
			v = envPrefix + v
		}
		environ = append(environ, v)
	}
	return environ
}

func load(t *testing.T, variables ...string) *Config {
	t.Helper()
	cfg, err := Load(env(variables...))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func file(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func mentions(t *testing.T, err error, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error lacks %q: %.600v", want, err)
		}
	}
}

func TestANameIsAllThatIsNeeded(t *testing.T) {
	equal(t, load(t), &Config{
		ZooKeeper: ZooKeeper{SessionTimeout: 15 * time.Second},
		Postgres:  Postgres{SessionTimeout: 15 * time.Second},
		Namespace: "default", Instance: "pod-a", DataDir: "./shardcar-data", Listen: "127.0.0.1:7420",
		DrainTimeout: 25 * time.Second, MaxClockSkew: time.Minute, ReconcileInterval: time.Minute,
		AlertFormat: "json", LogLevel: slog.LevelInfo,
		Jobs: []job.Declaration{{
			Name: "billing", Overwrite: job.OverwriteAuto, Target: job.Target{URL: "http://127.0.0.1:8080/shard"},
			Definition: job.Definition{Shape: job.Shape{TimeZone: "UTC", Shards: 1}, Policy: job.Policy{
				Strategy: job.Sticky, Misfire: job.MisfireLatest, Failover: job.FailoverResend, MaxAttempts: 3,
				OnFailure: job.OnFailureNext, RetryWait: job.Duration(time.Second), RetryMaxWait: job.Duration(time.Minute),
				Timeout: job.Duration(time.Hour), Concurrency: 8,
			}},
		}},
	})
}

func TestEveryDefaultParses(t *testing.T) {
	for _, s := range processSettings() {
		if err := s.parse(new(process), s.def); err != nil {
			t.Errorf("%s: %v", s.key, err)
		}
	}
	for _, s := range jobSettings() {
		if err := s.parse(new(draft), s.def); err != nil {
			t.Errorf("%s: %v", s.key, err)
		}
	}
}

func TestProcessSettingsArriveAsPeopleTypeThem(t *testing.T) {
	key := strings.Repeat("QUFB", 8)
	cfg := load(t, "ZK_SERVERS= zk-0:2182, zk-1 ,[::1],zk-1/apps/prod/\r", "NAMESPACE=商店", "ZK_SESSION_TIMEOUT=4S",
		"ZK_DIGEST_FILE="+file(t, "me:pass:word\r\n"), "ZK_TLS=Yes", "DATA_DIR=/data", "LISTEN=:7420", "TOKEN_FILE="+file(t, "t0ken\n"),
		"POD_LISTEN=0.0.0.0:7421", "CALLBACK_URL=http://sidecar:7421/", "SIGNING_SECRET=whsec_"+key+", whsec_"+key+"Qg==",
		"DRAIN_TIMEOUT=1m", "MAX_CLOCK_SKEW=0", "RECONCILE_INTERVAL=0", "HISTORY_DSN=postgres://u:P@db/x",
		"ALERT_URL=https://hooks.slack.com/services/x", "LOG_LEVEL=WARNING", "LOG_FORMAT=Text", "APP_URL= ")
	if cfg.ZooKeeper.TLS == nil {
		t.Error("no TLS")
	}
	cfg.Jobs, cfg.ZooKeeper.TLS = nil, nil
	a := strings.Repeat("A", 24)
	equal(t, cfg, &Config{
		ZooKeeper: ZooKeeper{Servers: []string{"zk-0:2182", "zk-1:2181", "[::1]:2181"}, Chroot: "/apps/prod", SessionTimeout: 4 * time.Second, Digest: "me:pass:word"},
		Postgres:  Postgres{SessionTimeout: 15 * time.Second},
		Namespace: "商店", Instance: "pod-a", DataDir: "/data", Listen: ":7420", PodListen: "0.0.0.0:7421", CallbackURL: "http://sidecar:7421",
		Token: "t0ken", Tokens: []access.Token{{Name: "SHARDCAR_TOKEN", Secret: "t0ken", Role: access.Operate}}, SigningKeys: [][]byte{[]byte(a), []byte(a + "B")}, DrainTimeout: time.Minute, HistoryDSN: "postgres://u:P@db/x",
		AlertURL: "https://hooks.slack.com/services/x", AlertFormat: "slack", LogLevel: slog.LevelWarn, LogFormat: "text",
	})
}

func TestAlertFormatFollowsTheHostUnlessGiven(t *testing.T) {
	for host, want := range map[string]string{"oapi.dingtalk.com": "dingtalk", "oapi.dingtalk.io": "dingtalk", "QYAPI.weixin.qq.com:443": "wecom", "hooks.slack.com.example": "json"} {
		equal(t, load(t, "ALERT_URL=https://"+host+"/x").AlertFormat, want)
		equal(t, load(t, "ALERT_URL=https://"+host+"/x", "ALERT_FORMAT=Slack").AlertFormat, "slack")
	}
}

func TestOneMistakeMakesOneProblemThatNamesIt(t *testing.T) {
	zk := "ZK_SERVERS=zk:2181|NAMESPACE=shop|"
	for variables, want := range map[string]string{
		"JOB_SHARDS=10001":                                                `SHARDCAR_JOB_SHARDS="10001": must be a whole number from 1 to 10,000`,
		"JOB_SHARDS=many|JOB_SHARD_PARAMETERS=5=a":                        `SHARDCAR_JOB_SHARDS="many"`,
		"JOB_SHARD_PARAMETERS=0=a,1=b":                                    "item 1 is beyond the shard count: SHARDCAR_JOB_SHARDS is 1",
		"JOB_SHARD_PARAMETERS=0=a,00=b":                                   "item 0 is given twice",
		`JOB_SHARD_PARAMETERS={"0":"a","0":"b"}`:                          "item 0 is given twice",
		"JOB_SHARD_PARAMETERS=0=a,b":                                      `"b" is not item=value`,
		"JOB_SHARD_PARAMETERS=-1=a":                                       `item "-1" must be`,
		`JOB_SHARD_PARAMETERS=["a"] x`:                                    "not valid JSON",
		"JOB_PARAMETER=\xff":                                              "UTF-8",
		"JOB_CRON=0 2 * *":                                                `SHARDCAR_JOB_CRON="0 2 * *"`,
		"JOB_CRON=@daily|JOB_TIME_ZONE=Mars/Base|JOB_START_AT=2027-01-01": `SHARDCAR_JOB_TIME_ZONE="Mars/Base"`,
		"JOB_START_AT=01/02/2027":                                         "could be 2027-02-01 or 2027-01-02",
		"JOB_TIMEOUT=30":                                                  "with a unit",
		"JOB_TIMEOUT=-1s":                                                 "must be from 0",
		"JOB_STRATEGY=random":                                             "must be sticky, average, odevity, round_robin or app",
		"JOB_RETRY_WAIT=5m|JOB_RETRY_MAX_WAIT=1m":                         "must not be longer than SHARDCAR_JOB_RETRY_MAX_WAIT",
		"JOB_CONCURRENCY=0":                                               "from 1",
		"JOB_NAME=a/b":                                                    "it has '/'",
		"JOB_NAME=..":                                                     "must not be '.' or '..'",
		"JOB_NAME=\U00020000":                                             "ZooKeeper takes no character",
		"JOB_NAME=a\x1b[2J":                                               `"a\x1b[2J"`,
		"JOB_NAME=" + strings.Repeat("a", 201):                            "at most 200 bytes",
		"JOB_NAME=":                                                       "SHARDCAR_JOB_NAME=billing",
		"JOB_7_CRON=@daily":                                               "SHARDCAR_JOB_7_NAME: is required",
		"JOB_2_NAME=billing":                                              "another job has this name: see SHARDCAR_JOB_NAME",
		"JOB_SHARD=3":                                                     "SHARDCAR_JOB_SHARD: no such job setting; did you mean SHARDCAR_JOB_SHARDS?",
		"JOB_3_SCHEDULE=@daily":                                           "did you mean SHARDCAR_JOB_3_CRON?",
		"JOB_cron=@daily":                                                 "did you mean SHARDCAR_JOB_CRON?",
		"JOB_PORT=8080":                                                   "no such job setting",
		"JOB_THEN=billing":                                                "billing -> billing",
		"JOB_THEN=a|JOB_1_NAME=a|JOB_1_THEN=b|JOB_2_NAME=b|JOB_2_THEN=a": "a -> b -> a",
		"JOB_PATH=/sale/50%":                                         "write %25",
		"JOB_PATH=http://app/x":                                      "must be a path under SHARDCAR_APP_URL",
		"JOB_PATH=/x|JOB_URL=http://app/x":                           "cannot be set together with SHARDCAR_JOB_URL",
		"JOB_COMMAND=run|JOB_METHOD=GET":                             "cannot be set together with SHARDCAR_JOB_COMMAND",
		"JOB_COMMAND=run > log":                                      "runs without a shell",
		"JOB_COMMAND=[]":                                             "names no program",
		"JOB_METHOD=FETCH":                                           "must be one of GET",
		`JOB_HEADERS={"a":"1","A":"2"}`:                              "A is given twice",
		`JOB_HEADERS={"shardcar-fence":1}`:                           "is set by shardcar",
		"JOB_PARAMETER=" + strings.Repeat("p", job.MaxParameters-1):  "over the limit of 256 KiB",
		"APP_URL=localhost:8080":                                     `SHARDCAR_APP_URL="localhost:8080": must be a URL`,
		"LISTEN=7420":                                                "must be host:port",
		"LISTEN=:7420":                                               "requires SHARDCAR_TOKEN",
		"LISTEN=127.0.0.1.example:7420":                              "requires SHARDCAR_TOKEN",
		"LISTEN=0.0.0.0:7420|TOKEN_FILE=" + file(t, "\n"):            "the file is empty",
		"TOKEN_FILE=" + filepath.Join(t.TempDir(), "missing"):        "cannot read the file: no such file",
		"TOKEN_FILE=" + file(t, strings.Repeat("x", maxValueFile+1)): "over the limit of 1 MiB",
		"TOKEN=a|TOKEN_FILE=b":                                       "cannot be set together with SHARDCAR_TOKEN_FILE",
		"POD_LISTEN=127.0.0.1:7420":                                  "must differ",
		"INSTANCE=a@-@b":                                             "@-@",
		"LOG_LEVEL=loud":                                             "must be debug, info, warn or error",
		"KUBERNETES_SERVICE_HOST=api":                                "set SHARDCAR_EMBEDDED=true",
		"IN_IMAGE=true":                                              "set SHARDCAR_EMBEDDED=true",
		"ZK_SERVER=zk":                                               "did you mean SHARDCAR_ZK_SERVERS?",
		"ZK_SERVERS=zk:2181":                                         "SHARDCAR_NAMESPACE: is required",
		zk + "NAMESPACE=zookeeper":                                   "ZooKeeper's own node",
		zk + "ZK_SERVERS=zk://a:2181":                                "must be host:port",
		zk + "ZK_SERVERS=a:2181/x,b:2181/x":                          "the chroot comes once",
		zk + "ZK_SESSION_TIMEOUT=0":                                  "must be from 1ms",
		zk + "ZK_TLS_CA=" + file(t, "junk"):                          "holds no PEM certificate",
		zk + "ZK_TLS_CERT=" + file(t, "junk"):                        "SHARDCAR_ZK_TLS_KEY: is required",
	} {
		t.Run(fmt.Sprintf("%.50s", variables), func(t *testing.T) {
			_, err := Load(env(strings.Split(variables, "|")...))
			if mentions(t, err, want); err != nil && strings.Contains(err.Error(), "problems in the settings") {
				t.Errorf("more than one problem: %v", err)
			}
		})
	}
}

func TestOneMessageListsEveryProblem(t *testing.T) {
	_, err := Load(env("JOB_SHARDS=0", "JOB_MISFIRE=maybe", "DRAIN_TIMEOUT=soon", "JOB_2_CORN=x", "JOBS_FILE="+file(t, "jobs:\n- name: a b\n")))
	mentions(t, err, "5 problems", `JOB_SHARDS="0"`, `JOB_MISFIRE="maybe"`, `DRAIN_TIMEOUT="soon"`, "JOB_2_CRON?", `file:2: name="a b"`)
}

func TestWhatOnlyLooksWrongIsAWarning(t *testing.T) {
	for variable, want := range map[string]string{
		"JOB_THEN=elsewhere":        `no job "elsewhere" is declared here`,
		"JOB_CRON=0 0 30 2 *":       "never fires",
		"JOB_CRON=0 0 0 * * ? 2001": "never fires",
		"ZK_DIGEST=a:b":             "no effect",
		"SIGNING_SECRET=whsec_QQ==": "short",
	} {
		if got := load(t, variable, "EMBEDDED=true").Warnings; len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%s warns %q, want %q", variable, got, want)
		}
	}
}

func TestWhatKubernetesInjectsIsIgnored(t *testing.T) {
	variables := []string{"KUBERNETES_SERVICE_HOST=api", "EMBEDDED=true"}
	for _, service := range []string{"", "ZK_", "JOB_", "JOB_X_", "JOB_2_"} {
		for _, v := range []string{
			"SERVICE_HOST=h", "SERVICE_PORT=80", "SERVICE_PORT_HTTP_ADMIN=80", "PORT=tcp://h:80",
			"PORT_80_TCP=tcp://h:80", "PORT_80_TCP_PROTO=tcp", "PORT_80_TCP_PORT=80", "PORT_53_UDP_ADDR=h",
		} {
			variables = append(variables, service+v)
		}
	}
	equal(t, load(t, variables...), load(t))
}

func TestNoMessageHoldsASecret(t *testing.T) {
	const marker = "s3cret"
	for _, variable := range []string{
		"TOKEN=s3cret\x01", "TOKNE=s3cret", "ZK_DIGEST=s3cret", "ZK_TLS_KEY=s3cret", "ZK_TLS_CA=s3cret PRIVATE KEY", "SIGNING_SECRET=s3cret",
		`TOKEN="s3cret"`, "JOB_COMMAND=KEY=s3cret run", "JOB_PATH=/run # s3cret\nx", "ALERT_URL=https://h/s3cret%zz", "APP_URL=http://u:s3cret@h:x", "ZK_SERVERS=u:s3cret@zk",
		"CALLBACK_URL=http://h/?s3cret", "JOB_PATH=/%zz?key=s3cret", "JOB_URL=ftp://h/s3cret", "JOB_URI=s3cret", "JOB_BODY=s3cret\xff",
		"JOB_HEADERS=s3cret", `JOB_HEADERS={"a":s3cret}`, `JOB_HEADERS={"Bearer s3cret":""}`, `JOB_HEADERS={"a":"s3cret\nx"}`,
		"JOB_COMMAND=run 's3cret", `JOB_COMMAND=["s3cret",`, "JOB_URL_FILE=" + file(t, "s3cret"),
		"JOBS_FILE=" + file(t, "jobs:\n- name: a\n  url: s3cret\n  headers: [s3cret]\n  bodi: s3cret\n- s3cret"),
		"JOBS_FILE=" + file(t, "jobs:\n- name: a\n  body: *s3cret"),
		"JOBS_FILE=" + file(t, "jobs:\n- name: a\n  body: !s3cret"),
		"TOKEN_FILE=s3cret", "POSTGRES_DSN_FILE=postgres://shop:s3cret@db/shop", "ZK_TLS_KEY_FILE=-----BEGIN PRIVATE KEY-----\ns3cret",
		"JOB_COMMAND_FILE=/bin/run --key s3cret", "TOKENS_FILE=- {name: a, token: s3cret, role: read}", "JOBS_FILE=jobs: [{name: a, body: s3cret}]",
		"JOBS_FILE=" + file(t, "jobs:\n- name: a\n  url_file: https://h/s3cret"),
	} {
		_, err := Load(env(variable, "LOG_FORMAT=xml"))
		if err == nil || !strings.Contains(err.Error(), "\n") || strings.Contains(err.Error(), marker) {
			t.Errorf("%q gives: %v", variable, err)
		}
	}
}

func TestAMissingFileIsNamed(t *testing.T) {
	for _, variable := range []string{"TOKEN_FILE=/missing/api-token", "JOB_URL_FILE=./missing.txt", "TOKENS_FILE=missing.yml", "JOBS_FILE=missing/jobs.yaml"} {
		name, path, _ := strings.Cut(variable, "=")
		_, err := Load(env(variable))
		mentions(t, err, fmt.Sprintf("%s=%q: cannot read the file", name, path))
	}
}

func TestTargetsAreWholeURLs(t *testing.T) {
	body := " x "
	for variables, want := range map[string]job.Target{
		"APP_URL=http://u:p@app/v1/?k=1|JOB_PATH=run?x=2|JOB_BEFORE_PATH=/b|JOB_AFTER_PATH=/a%2Fb/": {
			URL: "http://u:p@app/v1/run?x=2&k=1", BeforeURL: "http://u:p@app/v1/b?k=1", AfterURL: "http://u:p@app/v1/a%2Fb/?k=1", HealthURL: "http://u:p@app/v1/up?k=1",
		},
		`JOB_URL=https://other/x|JOB_METHOD=put|JOB_HEADERS={"x-n": 1.10}|JOB_BODY_FILE=` + file(t, " x \n"): {
			URL: "https://other/x", External: true, Method: "PUT", Headers: map[string]string{"X-N": "1.10"}, Body: &body,
		},
		"APP_URL=http://app/a%2Fb/{id}":             {URL: "http://app/a%2Fb/{id}/shard", HealthURL: "http://app/a%2Fb/{id}/up"},
		"APP_URL=http://app|JOB_PATH=/a?b=New York": {URL: "http://app/a?b=New York", HealthURL: "http://app/up"},
		"APP_URL=http://app|JOB_URL=http://APP/run": {URL: "http://APP/run"},
		`JOB_COMMAND=run 'a b' "$HOME\n" '' '#1' *`: {Command: []string{"run", "a b", `$HOME\n`, "", "#1", "*"}},
		`JOB_COMMAND=["find", ";", 5]`:              {Command: []string{"find", ";", "5"}},
	} {
		d := load(t, strings.Split(variables+"|APP_HEALTH_PATH=up", "|")...).Jobs[0]
		equal(t, d.Target, want)
		equal(t, [2]bool{d.Before, d.After}, [2]bool{want.BeforeURL != "", want.AfterURL != ""})
	}
}

func TestEqualMeaningGivesAnEqualDigest(t *testing.T) {
	for _, spellings := range [][]string{
		{"JOB_CRON=0 2 * * MON", "JOB_CRON= 0  2\t* * mon\r"},
		{"JOB_CRON=@every 90s", "JOB_CRON=@EVERY  90S"},
		{"JOB_TIME_ZONE=", "JOB_TIME_ZONE=utc", "JOB_MISFIRE=TRUE", "JOB_FAILOVER=yes", "JOB_TIMEOUT=60m", "JOB_SHARD_PARAMETERS=0=", "JOB_THEN=[]", "JOB_PATH=/x"},
		{"JOB_TIME_ZONE=GMT+08:00", "JOB_TIME_ZONE=gmt+8"},
		{"JOB_MISFIRE=skip", "JOB_MISFIRE=False"},
		{"JOB_STRATEGY=round_robin", "JOB_STRATEGY=Round-Robin"},
		{"JOB_THEN=a,b", "JOB_THEN=b, a, b", `JOB_THEN=["b","a"]`},
		{"JOB_START_AT=2027-01-15", "JOB_START_AT=2027-01-15t01:00:00+01:00", "JOB_START_AT=2027-01-15 00:00"},
		{"JOB_SHARD_PARAMETERS=0=YQ==,1=7", "JOB_SHARD_PARAMETERS= 1 = 7 , 0=YQ==,", `JOB_SHARD_PARAMETERS=["YQ==",7]`, `JOB_SHARD_PARAMETERS={"1":"7","0":"YQ=="}`},
	} {
		want := load(t, "JOB_SHARDS=2", spellings[0]).Jobs[0].Digest()
		for _, spelling := range spellings[1:] {
			if got := load(t, "JOB_SHARDS=2", spelling).Jobs[0]; got.Digest() != want {
				t.Errorf("%q differs from %q: %+v", spelling, spellings[0], got.Definition)
			}
		}
	}
}

func TestStartAtIsInTheJobsZone(t *testing.T) {
	equal(t, load(t, "JOB_START_AT=2027-01-15", "JOB_TIME_ZONE=Europe/Berlin").Jobs[0].StartAt.String(), "2027-01-14T23:00:00Z")
}

func TestADefaultRetryWaitGivesWayToTheOneThatIsSet(t *testing.T) {
	equal(t, load(t, "JOB_RETRY_WAIT=5m").Jobs[0].RetryMaxWait.D(), 5*time.Minute)
	equal(t, load(t, "JOB_RETRY_MAX_WAIT=20ms").Jobs[0].RetryWait.D(), 20*time.Millisecond)
}

func TestJobsComeInTheOrderOfTheirNumbersAndInheritNothing(t *testing.T) {
	var got []string
	for _, d := range load(t, "JOB_SHARDS=4", "JOB_10_NAME=ten", "JOB_9_NAME=बिल", "JOBS_FILE="+file(t, "jobs: [{name: filed}]")).Jobs {
		got = append(got, fmt.Sprint(d.Name, d.Shards))
	}
	equal(t, got, []string{"billing4", "बिल1", "ten1", "filed1"})
}

func TestLimitsAdmitTheirOwnValue(t *testing.T) {
	load(t, "JOB_SHARDS=10000", "JOB_PARAMETER="+strings.Repeat("<", job.MaxParameters-len(`""`)))

	many := []string{"ZK_SERVERS=zk", "NAMESPACE=n", "JOB_NAME=j0000"}
	for i := 1; i < job.MaxJobs; i++ {
		many = append(many, fmt.Sprintf("JOB_%d_NAME=j%04d", i, i), fmt.Sprintf("JOB_%d_THEN=j%04d", i, i-1))
	}
	instance := "INSTANCE=" + strings.Repeat("i", maxEphemeralPaths/job.MaxJobs-len("/n/j0000/instances/@-@0123456789abcdef"))
	equal(t, len(load(t, append(many, instance)...).Jobs), job.MaxJobs)
	_, err := Load(env(append(many, instance+"i")...))
	mentions(t, err, "ephemeral paths", "512 KiB")
	_, err = Load(env(append(many, "JOB_0_NAME=more")...))
	mentions(t, err, "2,001 jobs", "2,000 jobs")
}

func TestTLSTakesPathsOrPEM(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	if err != nil {
		t.Fatal(err)
	}
	keyDER, _ := x509.MarshalPKCS8PrivateKey(private)
	cert := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))

	for _, variables := range [][]string{
		{"ZK_TLS_CA=" + cert, "ZK_TLS_CERT=" + cert, "ZK_TLS_KEY=" + key},
		{"ZK_TLS_CA=" + file(t, cert), "ZK_TLS_CERT=" + file(t, cert), "ZK_TLS_KEY=" + file(t, key)},
		{"ZK_TLS_CA_FILE=" + file(t, cert), "ZK_TLS_CERT_FILE=" + file(t, cert), "ZK_TLS_KEY_FILE=" + file(t, key)},
	} {
		variables = append(variables, "ZK_SERVERS=zk", "NAMESPACE=n")
		conf := load(t, variables...).ZooKeeper.TLS
		if conf.RootCAs == nil {
			t.Error("no authorities")
		}
		equal(t, conf.Certificates[0].Certificate, [][]byte{der})
		_, err := Load(env(append(variables, "ZK_TLS=false")...))
		mentions(t, err, "contradicts")
	}
}

func TestAClientNeedsOnlyItsOwnSettings(t *testing.T) {
	listen, token, err := Client(env("JOB_SHARDS=0", "JOB_TYPO=1", "TOKEN_FILE="+file(t, "t\n")))
	equal(t, []any{listen, token, err}, []any{"127.0.0.1:7420", "t", nil})
}
