package archive

import (
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func open(t *testing.T, dsn string) *DB {
	t.Helper()
	db, err := Open(dsn, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

func TestABadDSNIsRefusedWithoutItsPassword(t *testing.T) {
	for dsn, want := range map[string]string{
		"postgres://u:marker/x@127.0.0.1/db":                       "percent-encode",
		"postgres://u:12/marker@127.0.0.1/db":                      "percent-encode",
		"postgres://u:a@b/marker@127.0.0.1/db":                     "percent-encode",
		"postgres://u:12?marker@127.0.0.1/db":                      "percent-encode",
		"mysql://u:a@b/c?marker=1@127.0.0.1/db":                    "percent-encode",
		"mysql://127.0.0.1/db?password=a&marker=1":                 "after its password",
		"mysql://u:12#marker@127.0.0.1/db":                         "percent-encode",
		"mysql://u:marker%zz@127.0.0.1/db":                         "percent-encode",
		"mysql://u:marker@tcp(127.0.0.1:3306)/db":                  "not a URL like",
		"u:marker@tcp(127.0.0.1:3306)/db":                          "not a URL like",
		"host=127.0.0.1 password=marker":                           "must start with",
		"sqlite://u:marker@127.0.0.1/db":                           "must start with",
		"mysql://u:marker@127.0.0.1":                               "must name a database",
		"mysql://u:marker@127.0.0.1/db?tls=marker":                 "option",
		"postgres://127.0.0.1/db?password=marker&sslmode=odd":      "option",
		"postgres://u:marker@127.0.0.1:99999/db":                   "port",
		"postgres://u:marker@127.0.0.1,127.0.0.1:x/db":             "not a URL like",
		"postgres://u:marker@127.0.0.1/db?schema=public":           `"schema"`,
		"postgres://u:marker@127.0.0.1/db?pool_max_conns=4":        `"pool_max_conns"`,
		"postgres://u:marker@127.0.0.1/db?sslmode=require;x=1":     "join them with &",
		"mysql://u:marker@127.0.0.1,127.0.0.1/db":                  "several hosts",
		"mysql://u:marker@127.0.0.1/db?useSSL=true":                `"useSSL"`,
		"mysql://u:marker@127.0.0.1/db?ssl-cert=c.pem":             `"ssl-cert"`,
		"mysql://u:marker@127.0.0.1/db?strict=true":                "option",
		"mysql://u:marker@127.0.0.1/db?ssl-mode=marker":            "VERIFY_IDENTITY",
		"mysql://u:marker@127.0.0.1/db?ssl-ca=missing.pem":         "ssl-ca",
		"mysql://u:marker@127.0.0.1/db?ssl-mode=REQUIRED&tls=true": "one or the other",
	} {
		if err := Validate(dsn); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "marker") {
			t.Errorf("%s: got %v, want %q", dsn, err, want)
		}
	}
}

func TestADSNThatCanWorkIsTaken(t *testing.T) {
	for _, dsn := range []string{
		"postgres://u:p@a:5432,b/db",
		"postgres://u:p@a,b:5433,[::1]:5434/db?target_session_attrs=any",
		"postgres://u:p@w@a/db?application_name=x&search_path=app&options=-c%20jit%3Doff&TimeZone=UTC",
		"postgres:///db?host=/var/run/postgresql",
		"mysql://u:p@a/db?sslMode=required&time_zone=%27UTC%27&timeout=5s",
	} {
		if err := Validate(dsn); err != nil {
			t.Errorf("%s: %v", dsn, err)
		}
	}
}

func TestOpenNeedsNoServer(t *testing.T) {
	addr := testbed.FreeAddr(t)
	for _, scheme := range []string{"postgres", "POSTGRESQL", "mysql"} {
		// The user's name is in PostgreSQL's errors, so here it shows that the password is masked.
		db := open(t, " "+scheme+"://marker:marker@"+addr+"/db\r\n")
		err := db.Store(t.Context(), "ns", "job", []job.Entry{{Fire: 1000, Count: 1, Outcome: job.Succeeded, Recorded: 1001}})
		if err == nil || !strings.Contains(err.Error(), "refused") || strings.Contains(err.Error(), "marker") {
			t.Errorf("%s: got %v", scheme, err)
		}
	}
}
