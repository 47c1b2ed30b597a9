package webhook

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/shardcar/shardcar/internal/clip"
	"github.com/shardcar/shardcar/internal/job"
)

const (
	redacted = "[redacted]"
	// maxPatterned is the longest secret that is also found when it is escaped. A
	// longer one, such as a whole BODY, has its parts listed as secrets too.
	maxPatterned = 512
	// escapePattern matches one escape of JSON, Python, a URL or HTML, also when it is escaped again.
	escapePattern = `(?:\\+(?:U[[:xdigit:]]{8}|u[[:xdigit:]]{4}|x[[:xdigit:]]{2}|[bfnrt])|%(?:25)?[[:xdigit:]]{2}|&(?:amp;)?#?\w+;)`
)

// signingSecret finds the app's copy of SIGNING_SECRET, which a debug page may show.
var signingSecret = regexp.MustCompile(`whsec_[\w+/=\\%]{16,}`)

// publishable gives answer as it may be stored and shown: without secrets, with a
// Text of at most job.MaxText bytes of UTF-8, and with a Result only if that is wanted.
// It cuts last, since half a secret would not be recognised. Until then, the
// Result is the app's output as it came, and nil where that is the Text.
func publishable(answer job.Answer, target *job.Target, callbackURL string, wantResult bool) job.Answer {
	withoutSecrets := func(text string) string {
		if len(text) < minSecret {
			return text
		}
		text = redact(text, append(secretsOf(target), callbackURL, path.Base(callbackURL)))
		return signingSecret.ReplaceAllLiteralString(text, redacted)
	}
	text, output := withoutSecrets(answer.Text), answer.Result
	answer.Result = nil
	switch {
	case !wantResult || answer.Kind != job.Done:
	case output == nil:
		answer.Result, answer.ResultCut = resultOf(text)
	default:
		answer.Result, answer.ResultCut = resultOf(withoutSecrets(string(output)))
	}
	answer.Text = clip.Middle(strings.ToValidUTF8(strings.TrimSpace(text), "\ufffd"), job.MaxText)
	return answer
}

// publishableError gives an error that has the text of err, as it may be stored and shown.
func publishableError(err error, target *job.Target) error {
	return errors.New(publishable(job.Answer{Text: cause(err)}, target, "", false).Text)
}

// redact replaces each of the secrets in text.
func redact(text string, secrets []string) string {
	// The longest goes first, or removing a part would leave the rest of its whole.
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range secrets {
		switch {
		case len(secret) < minSecret || len(secret) > len(text):
		case len(secret) > maxPatterned || !utf8.ValidString(secret):
			text = strings.ReplaceAll(text, secret, redacted)
		case mayHold(text, secret):
			text = spellingsOf(secret).ReplaceAllLiteralString(text, redacted)
		}
	}
	return text
}

// mayHold reports whether text has each run of ASCII letters and digits that
// secret has. No encoder changes those, and this is far quicker than a pattern.
func mayHold(text, secret string) bool {
	for run := range strings.FieldsFuncSeq(secret, func(r rune) bool { return !isAlphanumeric(r) }) {
		if !strings.Contains(text, run) {
			return false
		}
	}
	return true
}

// spellingsOf gives a pattern for secret, in which any character but an ASCII
// letter or digit may be escaped.
func spellingsOf(secret string) *regexp.Regexp {
	if len(secret) < 8 && strings.Trim(secret, "abcdefghijklmnopqrstuvwxyz") == "" {
		return regexp.MustCompile(`\b` + secret + `\b`) // the password "test" is not in "latest"
	}
	var pattern strings.Builder
	for _, r := range secret {
		switch {
		case isAlphanumeric(r):
			pattern.WriteRune(r)
		case r == ' ':
			pattern.WriteString(`(?:[ +]|` + escapePattern + `)`)
		default:
			fmt.Fprintf(&pattern, `(?:%s{1,%d}|\\*\x{%x})`, escapePattern, utf8.RuneLen(r), r)
		}
	}
	return regexp.MustCompile(pattern.String())
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}
