package config

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"golang.org/x/text/width"

	"github.com/shardcar/shardcar/internal/job"
)

// parseEnsemble reads a ZooKeeper connection string.
func parseEnsemble(p *process, text string) error {
	if text == "" {
		return nil
	}
	rule := errors.New("must be host:port, or several separated by commas, and then an optional /chroot")
	hosts, chroot, _ := strings.Cut(text, "/")
	hosts = width.Fold.String(hosts)
	var servers []string
	for _, server := range fields(hosts) {
		if !strings.Contains(server, ":") || strings.HasSuffix(server, "]") {
			server += ":2181"
		}
		host, port, _ := net.SplitHostPort(server)
		if _, err := parseHostPort(server); err != nil || host == "" || port == "0" {
			return rule
		}
		if !slices.Contains(servers, server) {
			servers = append(servers, server)
		}
	}
	if servers == nil {
		return rule
	}
	if chroot = strings.TrimSuffix(chroot, "/"); chroot != "" {
		valid := validRoot
		for node := range strings.SplitSeq(chroot, "/") {
			if err := valid(node); err != nil {
				return fmt.Errorf("the chroot comes once, after the last server, and each node of it %w", err)
			}
			valid = job.ValidName
		}
		p.ZooKeeper.Chroot = "/" + chroot
	}
	p.ZooKeeper.Servers = servers
	return nil
}

func validRoot(name string) error {
	if name == "zookeeper" {
		return errors.New("must not be \"zookeeper\", which is ZooKeeper's own node")
	}
	return job.ValidName(name)
}

func validDigest(text string) error {
	if user, password, _ := strings.Cut(text, ":"); user == "" || password == "" {
		return errors.New("must be user:password")
	}
	return nil
}

// pemField parses a setting that is PEM text or its path.
func pemField(at func(*process) *[]byte) func(*process, string) error {
	return func(p *process, text string) (err error) {
		*at(p), err = optional(p.readPEM)(text)
		return err
	}
}

func (p *process) readPEM(text string) ([]byte, error) {
	if strings.Contains(text, "-----BEGIN") {
		return []byte(text), nil
	}
	data, err := p.files.read(text, maxValueFile, true)
	if err != nil {
		return nil, fmt.Errorf("must be PEM text or its path: %w", err)
	}
	return data, nil
}

func (p *process) useZooKeeper(src *source, r *report) {
	hasCA, hasCert, hasKey := src.has("zk_tls_ca"), src.has("zk_tls_cert"), src.has("zk_tls_key")
	if !p.tls && !hasCA && !hasCert && !hasKey {
		return
	}
	if !p.tls && src.has("zk_tls") && src.valid("zk_tls") {
		r.refuse(src.at("zk_tls"), "contradicts the certificates that are set; unset one or the other")
	}
	conf := &tls.Config{MinVersion: tls.VersionTLS12}
	if hasCA && src.valid("zk_tls_ca") {
		conf.RootCAs = x509.NewCertPool()
		if !conf.RootCAs.AppendCertsFromPEM(p.tlsCA) {
			r.refuse(src.at("zk_tls_ca"), "holds no PEM certificate")
		}
	}
	switch {
	case hasCert && !hasKey:
		r.refuse(src.at("zk_tls_key"), "is required with %s", src.spell("zk_tls_cert"))
	case hasKey && !hasCert:
		r.refuse(src.at("zk_tls_cert"), "is required with %s", src.spell("zk_tls_key"))
	case hasCert && src.valid("zk_tls_cert", "zk_tls_key"):
		cert, err := tls.X509KeyPair(p.tlsCert, p.tlsKey)
		if err != nil {
			r.refuse(src.at("zk_tls_cert"), "makes no pair with %s: %v", src.spell("zk_tls_key"), err)
		}
		conf.Certificates = []tls.Certificate{cert}
	}
	p.ZooKeeper.TLS = conf
}
