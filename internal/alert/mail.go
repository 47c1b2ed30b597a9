package alert

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/mail"
	"net/textproto"
	"strconv"
	"strings"
	"time"

	gomail "github.com/wneessen/go-mail"
	"github.com/wneessen/go-mail/smtp"
)

// Mail says how messages are sent by e-mail.
type Mail struct {
	Server             string         // host:port; empty: none is sent
	TLS                string         // tls, starttls or none
	Authorities        *x509.CertPool // nil: the system's
	Username, Password string         // empty: the server wants none
	From               *mail.Address
	To, Cc, Bcc        []*mail.Address
	Subject            string // empty: the message's summary
}

const (
	mailTimeout = 30 * time.Second // for the whole exchange
	// mailPause spaces mails and their retries, since providers lock an account that sends too many.
	mailPause = time.Minute
)

func (s *Sender) mail(ctx context.Context, to *Receivers, m *message) *failure {
	letter := to.Mail.compose(m)
	exchange, cancel := context.WithTimeout(ctx, mailTimeout)
	defer cancel()
	client, err := to.Mail.connect(exchange)
	if err != nil {
		return mailFailure(exchange, "the login", err)
	}
	defer func() { _ = client.Quit() }() // a mail that was taken stays taken
	sender, _ := letter.GetSender(false) // the settings have both
	recipients, _ := letter.GetRecipients()
	if err := client.Mail(sender); err != nil {
		return mailFailure(exchange, "the sender", err)
	}
	// The library would give up at the first refusal, and one closed mailbox must not silence the rest.
	var refused []*failure
	for _, recipient := range recipients {
		if err := client.Rcpt(recipient); err != nil {
			refused = append(refused, mailFailure(exchange, "the recipient "+recipient, err))
		}
	}
	if len(refused) == len(recipients) {
		all := *refused[0]
		for _, f := range refused {
			all.temporary = all.temporary || f.temporary
		}
		return &all
	}
	if err := write(client, letter); err != nil {
		return mailFailure(exchange, "the mail", err)
	}
	for _, f := range refused {
		s.log.Error("an alert by e-mail reached only some of its recipients", "error", f, "alert", m.Summary)
	}
	return nil
}

func write(client *smtp.Client, letter *gomail.Msg) error {
	body, err := client.Data()
	if err != nil {
		return err
	}
	if _, err := letter.WriteTo(body); err != nil {
		return err
	}
	return body.Close()
}

// compose makes a mail of plain text. It has room for more alerts than a chat does.
func (settings *Mail) compose(m *message) *gomail.Msg {
	letter := gomail.NewMsg(gomail.WithNoDefaultUserAgent())
	letter.FromMailAddress(settings.From)
	letter.ToMailAddress(settings.To...)
	letter.CcMailAddress(settings.Cc...)
	letter.BccMailAddress(settings.Bcc...)
	subject := cmp.Or(settings.Subject, m.Summary)
	letter.Subject(strings.ReplaceAll(subject, "=?", "= ?")) // a reader would decode what follows =?

	letter.SetGenHeader("Auto-Submitted", "auto-generated") // asks for no out-of-office replies
	lines := []string{m.Summary, ""}
	for _, n := range m.Alerts {
		lines = append(lines, n.sentence())
	}
	if m.Omitted > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", m.Omitted))
	}
	letter.SetBodyString(gomail.TypeTextPlain, strings.Join(lines, "\n")+"\n")
	return letter
}

// connect greets the server and logs in. The connection is closed when ctx ends.
func (settings *Mail) connect(ctx context.Context) (*smtp.Client, error) {
	host, portText, _ := net.SplitHostPort(settings.Server)
	port, _ := strconv.Atoi(portText)
	secure := &tls.Config{ServerName: host, RootCAs: settings.Authorities, MinVersion: tls.VersionTLS12}
	dial := func(dialing context.Context, network, _ string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(dialing, network, settings.Server)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		if settings.TLS == "tls" {
			return tls.Client(conn, secure), nil
		}
		return conn, nil
	}
	policy := gomail.NoTLS
	if settings.TLS == "starttls" {
		policy = gomail.TLSMandatory
	}
	options := []gomail.Option{
		gomail.WithPort(port), gomail.WithTimeout(mailTimeout), gomail.WithDialContextFunc(dial), gomail.WithTLSConfig(secure), gomail.WithTLSPolicy(policy),
	}
	if settings.Username != "" {
		options = append(options, gomail.WithUsername(settings.Username), gomail.WithPassword(settings.Password),
			gomail.WithOpportunisticSMTPAuth(gomail.SMTPAuthPlain, gomail.SMTPAuthLogin))
	}
	client, err := gomail.NewClient(host, options...)
	if err != nil {
		return nil, err
	}
	return client.DialToSMTPClientWithContext(ctx)
}

// mailFailure gives the server's code without its words, which may repeat the password.
func mailFailure(ctx context.Context, what string, err error) *failure {
	var (
		reply   *textproto.Error
		notTLS  tls.RecordHeaderError
		network net.Error
	)
	switch {
	case errors.As(err, &reply):
		return &failure{fmt.Sprintf("it answered %d to %s", reply.Code, what), reply.Code/100 == 4}
	case errors.As(err, &notTLS):
		return &failure{"it does not speak TLS on this port: check SHARDCAR_SMTP_TLS", false}
	case ctx.Err() != nil:
		return unreachable(ctx.Err())
	case errors.As(err, &network), errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.As(err, new(*tls.CertificateVerificationError)):
		return unreachable(err)
	default:
		return &failure{"it does not offer the encryption or the login that is set: check SHARDCAR_SMTP_TLS and SHARDCAR_SMTP_USERNAME", false}
	}
}
