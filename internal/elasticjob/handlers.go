package elasticjob

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
)

// An errorHandler is one of ElasticJob's, as the sidecar's variables. Those are
// for all jobs, so the heading has one for the webhook and one for e-mail.
type errorHandler struct {
	receiver  string // "webhook" or "mail server"
	variables notes
	secrets   []string // tell two handlers apart, and are never written
}

func (h *errorHandler) set(name, value string) {
	if value != "" {
		h.variables.add("SHARDCAR_%s=%s", name, shellquote.Join(value))
	}
}

func (h *errorHandler) setSecret(name, key string, s setting) {
	h.secrets = append(h.secrets, s.text)
	if s.text != "" {
		h.variables.add("SHARDCAR_%s=...  # ElasticJob's %s, which is not copied here", name, key)
	}
}

func (h *errorHandler) equal(other *errorHandler) bool {
	return slices.Equal(h.variables, other.variables) && slices.Equal(h.secrets, other.secrets)
}

// prop takes a setting of an error handler, which does not decide how the job runs.
func (t *translation) prop(key string) string {
	s := t.settings.take("props." + key)
	t.notes.remark(s)
	return strings.TrimSpace(s.text)
}

func (t *translation) errorHandler() *errorHandler {
	switch name := cmp.Or(t.word("jobErrorHandlerType"), t.custom("jobProperties.job_exception_handler")); relax(name) {
	case "", "log":
	case "throw", "ignore":
		t.notes.add("The error handler %s needs no setting: a failed run is logged and recorded, and stops no other.", name)
	case "dingtalk":
		h := t.webhook("dingtalk", "dingtalk")
		h.setSecret("ALERT_DINGTALK_SECRET", "dingtalk.secret", t.settings.take("props.dingtalk.secret"))
		h.set("ALERT_KEYWORD", t.prop("dingtalk.keyword"))
		return h
	case "wechat":
		return t.webhook("wechat", "wecom")
	case "email":
		return t.email()
	default:
		t.notes.add("The error handler %s is your own: have it take the posts to SHARDCAR_ALERT_URL. Failures are also logged and recorded.", name)
	}
	return nil
}

func (t *translation) webhook(prefix, format string) *errorHandler {
	h, url := &errorHandler{receiver: "webhook"}, t.settings.take("props."+prefix+".webhook")
	url.text = cmp.Or(url.text, "missing") // it needs setting all the same
	h.setSecret("ALERT_URL", prefix+".webhook", url)
	h.set("ALERT_FORMAT", format)
	t.settings.take("props." + prefix + ".connectTimeoutMilliseconds") // an alert is tried until it is taken
	t.settings.take("props." + prefix + ".readTimeoutMilliseconds")
	return h
}

func (t *translation) email() *errorHandler {
	h := &errorHandler{receiver: "mail server"}
	h.set("SMTP_SERVER", strings.TrimSuffix(cmp.Or(t.prop("email.host"), "host")+":"+t.prop("email.port"), ":"))
	if ssl := t.prop("email.useSsl"); ssl == "" || strings.EqualFold(ssl, "true") {
		h.set("SMTP_TLS", "tls")
	} else {
		h.set("SMTP_TLS", "starttls")
		t.notes.add("ElasticJob sent its mail unencrypted. If the server has no STARTTLS, set SHARDCAR_SMTP_TLS=none and no password.")
	}
	if t.prop("email.ssl.trust") != "" {
		t.notes.add("email.ssl.trust: the certificate is checked here. For a private one, set SHARDCAR_SMTP_TLS_CA.")
	}
	h.set("SMTP_USERNAME", t.prop("email.username"))
	h.setSecret("SMTP_PASSWORD", "email.password", t.settings.take("props.email.password"))
	for _, key := range []string{"from", "to", "cc", "bcc", "subject"} {
		h.set("ALERT_EMAIL_"+strings.ToUpper(key), t.prop("email."+key))
	}
	t.settings.take("props.email.debug")
	return h
}

// alertVariables takes the first handler for each receiver, and notes on each job what became of its own.
func alertVariables(all []*translation) (variables notes) {
	first := map[string]*translation{}
	for _, t := range all {
		h := t.handler
		if h == nil {
			continue
		}
		if first[h.receiver] == nil {
			first[h.receiver], variables = t, append(variables, h.variables...)
		}
		if chosen := first[h.receiver]; h.equal(chosen.handler) {
			t.notes.add("Its error handler's %s is in the heading, and gets the alerts of all the sidecar's jobs.", h.receiver)
		} else {
			t.notes.add("Its error handler differs from that of %s, which is in the heading. A sidecar has one %s for all its jobs, "+
				"so choose one, or give this job a sidecar of its own.", chosen.newName, h.receiver)
		}
	}
	return variables
}
