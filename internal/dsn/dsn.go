// Package dsn reads the addresses of databases. None of its errors holds a password.
package dsn

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
)

// ParseURL differs from url.Parse in that it takes several hosts. The errors of
// parsers quote their input, so none is passed on.
func ParseURL(text string) (*url.URL, error) {
	notURL := errors.New("not a URL like postgres://user:password@host/database or mysql://user:password@host/database; percent-encode any of / ? # % in the password")
	text = strings.TrimSpace(text)
	var hosts string
	if parts := regexp.MustCompile(`^(\w+://(?:[^/?#]*@)?)([^/?#]*)(.*)$`).FindStringSubmatch(text); parts != nil {
		text, hosts = parts[1]+"host"+parts[3], parts[2]
	}
	// An @ after the host means that the password ended it early, and would show up as a host or a database.
	address, err := url.Parse(text)
	if err != nil || address.Opaque != "" || address.Fragment != "" || strings.Contains(address.EscapedPath(), "@") ||
		address.User == nil && address.Path == "" && strings.Contains(address.RawQuery, "@") {
		return nil, notURL
	}
	if _, err := url.ParseQuery(address.RawQuery); err != nil {
		return nil, errors.New("has options that cannot be read; join them with &, and percent-encode any of ; & % in a value")
	}
	// An @ in any other option may end a password that has a ? in it. Its parts would be quoted as a host and as options.
	takesAt := regexp.MustCompile(`^(user|password|passfile|host|dbname|application_name|ssl[\w-]+)=`)
	for option := range strings.SplitSeq(address.RawQuery, "&") {
		if strings.Contains(option, "@") && !takesAt.MatchString(option) {
			return nil, errors.New("has an @ among its options; percent-encode any of / ? # % in the password, and an @ in an option as %40")
		}
	}
	for host := range strings.SplitSeq(hosts, ",") {
		one, err := url.Parse("//" + host)
		if err != nil {
			return nil, notURL
		}
		if port, err := strconv.ParseUint(one.Port(), 10, 16); one.Port() != "" && (err != nil || port == 0) {
			return nil, errors.New("has a port that is not from 1 to 65535")
		}
	}
	address.Host, _ = url.PathUnescape(hosts)
	return address, nil
}

// CheckVariables refuses options that neither the driver nor a server has. A driver
// sends any option that it does not know to the server, as a variable to set. Those
// that were meant for another driver, such as useSSL, then fail every connection.
// text is what the options were read from, in the order in which they were written.
func CheckVariables(variables map[string]string, text, product string) error {
	variable := regexp.MustCompile(`(?i)^(\w+[_.][\w.]+|autocommit|datestyle|intervalstyle|jit|options|role|timezone)$`)
	foreign := regexp.MustCompile(`(?i)^(pool_|connection_limit$|ssl_)`)
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if !variable.MatchString(name) || foreign.MatchString(name) || product == "MySQL" && strings.EqualFold(name, "timezone") {
			// What follows a password with a bare & or space in it is the rest of that password.
			if at := regexp.MustCompile(`(?i)password\s*=`).FindStringIndex(text); at != nil && !strings.Contains(text[:at[1]], name+"=") {
				return fmt.Errorf("has an option after its password that is neither one of the %s driver's nor a variable of the server; "+
					"if that is part of the password, percent-encode it in a URL, or else put the password in single quotes", product)
			}
			return fmt.Errorf("has the option %.40q, which is neither one of the %s driver's nor a variable of the server", name, product)
		}
	}
	return nil
}

// Postgres reads a postgres:// URL, or settings such as "host=db user=shop". Of several hosts it picks the one that takes writes.
func Postgres(text string) (*pgx.ConnConfig, error) {
	text, separator := strings.TrimSpace(text), " "
	if !regexp.MustCompile(`^\w+\s*=`).MatchString(text) {
		address, err := ParseURL(text)
		if err != nil {
			return nil, errors.New(strings.Replace(err.Error(), " or mysql://user:password@host/database", "", 1))
		}
		if address.Scheme != "postgres" && address.Scheme != "postgresql" {
			return nil, errors.New("must start with postgres://")
		}
		if text, separator = strings.TrimSuffix(address.String(), "?"), "?"; address.RawQuery != "" {
			separator = "&"
		}
	}
	config, err := pgx.ParseConfig(text)
	if err == nil && severalServers(config) && !strings.Contains(text, "target_session_attrs") {
		config, err = pgx.ParseConfig(text + separator + "target_session_attrs=read-write")
	}
	if err != nil {
		return nil, errors.New("has a port or an option that PostgreSQL does not take, or names a file that cannot be read")
	}
	return config, CheckVariables(config.RuntimeParams, text, "PostgreSQL")
}

func severalServers(config *pgx.ConnConfig) bool {
	for _, other := range config.Fallbacks {
		if other.Host != config.Host || other.Port != config.Port {
			return true
		}
	}
	return false
}

// SameDatabase reports whether two PostgreSQL settings lead to the same data.
func SameDatabase(a, b *pgx.ConnConfig) bool {
	place := func(c *pgx.ConnConfig) string {
		servers := []string{fmt.Sprint(c.Host, " ", c.Port)}
		for _, other := range c.Fallbacks {
			servers = append(servers, fmt.Sprint(other.Host, " ", other.Port))
		}
		return fmt.Sprint(slices.Compact(servers), cmp.Or(c.Database, c.User), c.RuntimeParams)
	}
	return place(a) == place(b)
}
