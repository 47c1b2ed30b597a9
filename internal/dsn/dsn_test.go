package dsn

import (
	"strings"
	"testing"
)

func TestPostgresTakesBothFormsAndLooksForThePrimary(t *testing.T) {
	for text, several := range map[string]bool{
		" postgres://shop:marker@db/orders\n":                       false,
		"postgresql://shop:marker@db:5432/orders?sslmode=disable":   false,
		"host=db user=shop password=marker dbname=orders":           false,
		"postgres://shop:marker@db,other/orders":                    true,
		"postgres://shop:marker@db:1,db:2/orders?connect_timeout=3": true,
		"host=db,other user=shop password=marker dbname=orders":     true,
	} {
		c, err := Postgres(text)
		if err != nil || c.Host != "db" || c.User != "shop" || c.Password != "marker" || c.Database != "orders" || (c.ValidateConnect != nil) != several {
			t.Errorf("%q gives %+v (%v)", text, c, err)
		}
	}
}

func TestPostgresRefusalsHoldNoPassword(t *testing.T) {
	for text, want := range map[string]string{
		"postgres://shop:mar/ker@db/orders":                 "percent-encode",
		"mysql://shop:marker@db/orders":                     "must start with postgres://",
		"jdbc:postgresql://db/orders?password=marker":       "not a URL like postgres://",
		"postgres://shop:marker@db/orders?sslmode=maybe":    "does not take",
		"postgres://shop:marker@db/orders?pool_max_conns=":  "pool_max_conns",
		"postgres://shop:m@r?ker@db/orders?sslmode=disable": "percent-encode",
		"postgres://shop:12/mar?ker@db/orders":              "percent-encode",
		"postgres://shop:m@r?ker=1@db/orders":               "percent-encode",
		"postgres://shop:m@r?ker=1&b=2@db/orders":           "percent-encode",
		"postgres://shop:m@r?mar_ker=1@db/orders":           "percent-encode",
		"postgres://shop:12/mar?ker=1@db/orders":            "percent-encode",
		"postgres://db/orders?password=mar&ker=1":           "after its password",
		"host=db password=mar ker=1":                        "after its password",
		"host=db schema=public password=marker":             `"schema"`,
		"host=db password='marker":                          "does not take",
	} {
		if _, err := Postgres(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "ker") || strings.Contains(err.Error(), "mysql") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestALoginInTheOptionsMayHaveAnAtSign(t *testing.T) {
	c, err := Postgres("postgres://db/orders?user=shop@corp&password=m@rker&application_name=a@b&search_path=c%40d")
	if err != nil || c.User != "shop@corp" || c.Password != "m@rker" || c.RuntimeParams["search_path"] != "c@d" {
		t.Errorf("got %+v (%v)", c, err)
	}
}
