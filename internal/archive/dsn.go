package archive

import (
	"crypto/tls"
	"crypto/x509"
	"database/sql/driver"
	"errors"
	"maps"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/shardcar/shardcar/internal/dsn"
)

func postgresConnector(address *url.URL) (driver.Connector, error) {
	config, err := dsn.Postgres(address.String())
	if err != nil {
		return nil, err
	}
	// Statements differ in length, so caching them gains little, and it fails behind PgBouncer.
	// In this mode times come back as text, which the driver reads only in the ISO style.
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	maps.DeleteFunc(config.RuntimeParams, func(name, _ string) bool { return strings.EqualFold(name, "datestyle") })
	config.RuntimeParams["client_encoding"], config.RuntimeParams["datestyle"] = "UTF8", "ISO"
	return stdlib.GetConnector(*config), nil
}

func mySQLConnector(address *url.URL) (driver.Connector, error) {
	if strings.Contains(address.Host, ",") {
		return nil, errors.New("has several hosts, and the MySQL driver takes one")
	}
	query, ssl := address.Query(), map[string]string{}
	for name := range query {
		if plain := strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(name)); plain == "sslmode" || plain == "sslca" {
			ssl[plain] = query.Get(name)
			query.Del(name)
		}
	}
	refusal := errors.New("has an option that the MySQL driver does not take")
	if query.Has("strict") { // at which the driver panics
		return nil, refusal
	}
	config, err := mysql.ParseDSN("tcp(" + address.Host + ")/?" + query.Encode())
	if err != nil {
		return nil, refusal
	}
	if config.DBName = strings.TrimPrefix(address.Path, "/"); config.DBName == "" {
		return nil, errors.New("must name a database, as in mysql://user:password@host/database")
	}
	if err := errors.Join(dsn.CheckVariables(config.Params, address.RawQuery, "MySQL"), setSSL(config, ssl["sslmode"], ssl["sslca"])); err != nil {
		return nil, err
	}
	config.User = address.User.Username()
	config.Passwd, _ = address.User.Password()
	config.ParseTime, config.Loc, config.Logger = true, time.UTC, &mysql.NopLogger{}
	if err := config.Apply(mysql.Charset("utf8mb4", "utf8mb4_bin")); err != nil {
		return nil, refusal
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, refusal
	}
	return connector, nil
}

// setSSL gives ssl-mode and ssl-ca the meaning that they have in MySQL's own client.
func setSSL(config *mysql.Config, mode, caFile string) error {
	switch {
	case mode == "" && caFile == "":
		return nil
	case config.TLSConfig != "":
		return errors.New("has tls beside ssl-mode or ssl-ca; use one or the other")
	}
	var roots *x509.CertPool // nil: the system's
	if caFile != "" {
		roots = x509.NewCertPool()
		if pem, err := os.ReadFile(caFile); err != nil || !roots.AppendCertsFromPEM(pem) { //nolint:gosec // the user names the file
			return errors.New("has an ssl-ca that is not a readable file of PEM certificates")
		}
	}
	switch strings.ToUpper(mode) {
	case "DISABLED":
	case "PREFERRED":
		config.TLSConfig = "preferred"
	case "REQUIRED":
		config.TLSConfig = "skip-verify"
	case "VERIFY_CA", "":
		//nolint:gosec // the chain is verified below; this mode leaves out only the host's name
		config.TLS = &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
			for _, certificate := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(certificate)
			}
			_, err := state.PeerCertificates[0].Verify(options)
			return err
		}}
	case "VERIFY_IDENTITY":
		config.TLS = &tls.Config{RootCAs: roots}
	default:
		return errors.New("has an ssl-mode that is not DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY")
	}
	return nil
}
