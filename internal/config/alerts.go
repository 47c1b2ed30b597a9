package config

import (
	"cmp"
	"crypto/x509"
	"errors"
	"net"
	"net/mail"
	"net/url"
	"strings"
	"unicode"
)

// Mail says how alerts are sent by e-mail. Its Server is empty if they are not.
type Mail struct {
	Server             string         // host:port
	TLS                string         // tls, starttls or none
	Authorities        *x509.CertPool // nil: the system's
	Username, Password string
	From               *mail.Address
	To, Cc, Bcc        []*mail.Address
	Subject            string
}

const maxAlertLine = 200 // bytes

func alertSettings() table[process] {
	return table[process]{{
		key: "alert_url", traits: guarded,
		doc:   "Where [alerts](monitoring.md#alerts-by-webhook) are posted, as when runs fail or a job is held up.",
		parse: field(checked(validURL), func(p *process) *string { return &p.AlertURL }),
	}, {
		key: "alert_format", unset: "by the URL's host, else `json`",
		doc:   "`json`, `slack`, `dingtalk` or `wecom`.",
		parse: field(oneOf("json", "slack", "dingtalk", "wecom"), func(p *process) *string { return &p.AlertFormat }),
	}, {
		key: "alert_dingtalk_secret", traits: guarded,
		doc:   "The `SEC...` secret of a DingTalk robot that wants its posts signed. It implies the format `dingtalk`.",
		parse: field(checked(validToken), func(p *process) *string { return &p.DingTalkSecret }),
	}, {
		key:   "alert_keyword",
		doc:   "Starts every alert, for a robot that takes only messages with its keyword.",
		parse: field(oneLine(maxAlertLine), func(p *process) *string { return &p.AlertKeyword }),
	}, {
		key:   "alert_email_to",
		doc:   "Who gets [alerts by e-mail](monitoring.md#alerts-by-e-mail), separated by commas: `ops@example.com, Ana <ana@example.com>`.",
		parse: field(optional(parseAddresses), func(p *process) *[]*mail.Address { return &p.Mail.To }),
	}, {
		key:   "alert_email_cc",
		doc:   "Who gets a copy.",
		parse: field(optional(parseAddresses), func(p *process) *[]*mail.Address { return &p.Mail.Cc }),
	}, {
		key:   "alert_email_bcc",
		doc:   "Who gets a copy that the others do not see.",
		parse: field(optional(parseAddresses), func(p *process) *[]*mail.Address { return &p.Mail.Bcc }),
	}, {
		key: "alert_email_from", unset: "`SHARDCAR_SMTP_USERNAME`, if that is an address",
		doc:   "The sender.",
		parse: field(optional(parseSender), func(p *process) **mail.Address { return &p.Mail.From }),
	}, {
		key: "alert_email_subject", unset: "the alert's first line",
		doc:   "A fixed subject.",
		parse: field(oneLine(maxAlertLine), func(p *process) *string { return &p.Mail.Subject }),
	}, {
		key: "smtp_server", traits: address,
		doc:   "The mail server, as `host:port`. The port is 587 if left out.",
		parse: field(optional(parseMailServer), func(p *process) *string { return &p.Mail.Server }),
	}, {
		key: "smtp_tls", unset: "`tls` on port 465, else `starttls`",
		doc:   "`tls` from the first byte, `starttls`, which the server must then offer, or `none`.",
		parse: field(oneOf("tls", "starttls", "none"), func(p *process) *string { return &p.Mail.TLS }),
	}, {
		key: "smtp_tls_ca", unset: "the system's", traits: fromFile,
		doc: "The authorities that vouch for the mail server: a path, or PEM text.",
		parse: func(p *process, text string) (err error) {
			p.Mail.Authorities, err = optional(p.parseAuthorities)(text)
			return err
		},
	}, {
		key:   "smtp_username",
		doc:   "The account, if the server wants one.",
		parse: field(oneLine(maxAlertLine), func(p *process) *string { return &p.Mail.Username }),
	}, {
		key: "smtp_password", traits: guarded | freeText, ifMeant: "put it in the file that SHARDCAR_SMTP_PASSWORD_FILE names",
		doc:   "Its password. Except on loopback, it is sent only over TLS.",
		parse: field(anyText, func(p *process) *string { return &p.Mail.Password }),
	}}
}

func (p *process) checkAlertURL(src *source, r *report) {
	p.AlertFormat = cmp.Or(p.AlertFormat, alertFormatOf(p.AlertURL))
	switch {
	case !src.has("alert_dingtalk_secret") || !src.valid("alert_url", "alert_format"):
	case !src.has("alert_url"):
		r.refuse(src.at("alert_url"), "is required with %s", src.spell("alert_dingtalk_secret"))
	case p.AlertFormat == "json" && !src.has("alert_format"): // a relay, or a private DingTalk
		p.AlertFormat = "dingtalk"
	case p.AlertFormat != "dingtalk":
		r.refuse(src.at("alert_dingtalk_secret"), "is only for DingTalk, and the alerts' format is %s", p.AlertFormat)
	}
}

func alertFormatOf(alertURL string) string {
	if u, err := url.Parse(alertURL); err == nil {
		switch strings.ToLower(u.Hostname()) {
		case "hooks.slack.com":
			return "slack"
		case "oapi.dingtalk.com", "oapi.dingtalk.io":
			return "dingtalk"
		case "qyapi.weixin.qq.com":
			return "wecom"
		}
	}
	return "json"
}

// checkMail refuses half a set of mail settings, with which nobody would be told.
func (p *process) checkMail(src *source, r *report) {
	require := func(key, by string) {
		if src.has(by) && !src.has(key) {
			r.refuse(src.at(key), "is required with %s", src.spell(by))
		}
	}
	var given string
	for _, s := range alertSettings() {
		if src.has(s.key) && (strings.HasPrefix(s.key, "smtp_") || strings.HasPrefix(s.key, "alert_email_")) {
			given = cmp.Or(given, s.key)
		}
	}
	if given == "" {
		return
	}
	require("smtp_server", given)
	require("alert_email_to", given)
	require("smtp_username", "smtp_password")
	require("smtp_password", "smtp_username")
	m := &p.Mail
	if !src.has("alert_email_from") {
		if m.From, _ = parseSender(m.Username); m.From == nil {
			require("alert_email_from", given)
		}
	}
	if strings.HasSuffix(m.Server, ":465") {
		m.TLS = cmp.Or(m.TLS, "tls")
	}
	m.TLS = cmp.Or(m.TLS, "starttls")
	if m.TLS == "none" && m.Password != "" && m.Server != "" && !isLoopback(m.Server) {
		r.refuse(src.at("smtp_tls"), "would send %s unencrypted; use tls or starttls, or a relay that needs no password", src.spell("smtp_password"))
	}
}

func parseMailServer(text string) (string, error) {
	for _, candidate := range []string{text, text + ":587"} {
		server, err := parseHostPort(candidate)
		if host, _, _ := net.SplitHostPort(server); err == nil && host != "" {
			return server, nil
		}
	}
	return "", errors.New("must be host or host:port, such as smtp.example.com:587")
}

// parseAddresses also takes the semicolons of Outlook, and the commas of Chinese and Japanese.
func parseAddresses(text string) ([]*mail.Address, error) {
	list, err := mail.ParseAddressList(text)
	if err != nil {
		list, err = mail.ParseAddressList(strings.NewReplacer(";", ",", "；", ",", "，", ",", "、", ",").Replace(text))
	}
	if err != nil || len(list) == 0 || strings.ContainsFunc(text, unicode.IsControl) {
		return nil, errors.New("must be e-mail addresses, separated by commas, such as ops@example.com, Ana <ana@example.com>")
	}
	return list, nil
}

func parseSender(text string) (*mail.Address, error) {
	list, err := parseAddresses(text)
	if err != nil || len(list) > 1 {
		return nil, errors.New("must be one e-mail address, such as jobs@example.com or Jobs <jobs@example.com>")
	}
	return list[0], nil
}

func (p *process) parseAuthorities(text string) (*x509.CertPool, error) {
	data, err := p.readPEM(text)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(data) {
		return nil, errors.New("holds no PEM certificate")
	}
	return pool, nil
}
