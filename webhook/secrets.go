package webhook

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/shardcar/shardcar/internal/job"
)

// minSecret spares values such as "1" or "eu", whose removal would wreck every
// text and protect nothing.
const minSecret = 4

const (
	// word is letters as people write them, or a short number.
	word = `(?:\p{Lu}?\p{Ll}{1,15}|\p{Lu}{1,10}|\p{Lo}{1,15}|\d{1,5})`
	// secretSuffix is how the name of a secret ends.
	secretSuffix = `(?i:(?:pass(?:word|wd|phrase|code)?|pwd?|secret|token|key|auth|authorization|credential|cookie|signature|(?:\b|_)(?:sig|pin)|headers|dsn)s?)`
)

var (
	// The names of headers, fields, flags and variables whose value is secret, or is not.
	secretName = regexp.MustCompile(secretSuffix + `$`)
	publicName = regexp.MustCompile(`(?i)(?:^(?:(?:old)?pwd|accept|content-type|user-agent|term|shell|tz|lang|language|lc_\w+|_)|(?:sort|primary|partition).?key|` +
		`(?:host|user|db|table|file)name|host|(?:\b|_|pg)(?:port|user|addr|name)|database|namespace|region|version|home|dir|file|(?:python|class|library_|go|^)path)$`)

	// ordinaryValue is a word, a date or time, a duration, or the name of a file.
	ordinaryValue = regexp.MustCompile(`^(?:` + word + `|\d{4}-\d\d-\d\d[\dTZ :.+-]*|(?:\d+[a-z]{1,2}){1,2}|` +
		`[.~]{0,2}(?:/\.?` + word + `\d{0,2}(?:[._-]` + word + `\d{0,2})*)+/?|(?:` + word + `[/._-])*` + word + `\.[a-z]{2,4})$`)
	// shortName is such as eu-west-1.
	shortName = regexp.MustCompile(`^` + word + `(?:[/._-]` + word + `)+$`)
	sentence  = regexp.MustCompile(`^[[:punct:]]*` + word + `(?:[[:punct:]]*\s+[[:punct:]]*` + word + `)+[[:punct:]]*$`)

	// The patterns below find the parts of a longer value.

	// assignment is name=value or <name>value</name>.
	assignment = regexp.MustCompile(`([\w.-]+)(?:=(?:"([^"]*)"|'([^']*)'|([^\s&;,"']+))|>([^<>]+)</)`)
	// labelledSecret is "password: value" or "--password value".
	labelledSecret = regexp.MustCompile(`(?:([\w.-]*` + secretSuffix + `)["']?\s*[:=]|\B(-[\w-]*` + secretSuffix + `)\s)\s*` +
		`(?:"([^"]*)"|'([^']*)'|((?:(?i:bearer|basic|token) )?[^\s&;,"']+))`)
	// unnamedPart is a URL, -pPASSWORD, or a long run of the characters that keys are made of.
	unnamedPart = regexp.MustCompile(`\w+://[^\s"']+|\B-p[^\s"';]+|[\w+/-]{16,}=*`)
	// generated is found in keys and tokens, and is rare in names that people choose.
	generated = regexp.MustCompile(`\d[A-Za-z]+\d+[A-Za-z]|[a-z][A-Z]{2,}[a-z\d]`)
)

// A secretList collects what must not appear in a result or an error: whole
// values, and the parts that an app would split them into. Nothing marks a value
// as secret, so it goes by the value's name if that says enough. Otherwise every
// value is secret unless it is ordinary.
type secretList []string

// secretsOf lists the secrets that a target's app or script is given.
func secretsOf(target *job.Target) []string {
	var s secretList
	for _, address := range [...]string{target.URL, target.BeforeURL, target.AfterURL, target.HealthURL, target.AssignURL, target.InstanceBeforeURL, target.InstanceAfterURL} {
		if address != "" {
			s.addURL(address)
		}
	}
	for name, value := range target.Headers {
		s.add(name, value)
	}
	if target.Body != nil {
		s.add("", *target.Body)
	}
	if len(target.Command) > 0 {
		s.addArguments(target.Command[1:])
		for _, variable := range inheritedEnvironment() {
			name, value, _ := strings.Cut(variable, "=")
			s.add(name, value)
		}
	}
	return s
}

// add considers one value. Its name may be empty.
func (s *secretList) add(name, value string) {
	value = strings.TrimSpace(value)
	switch {
	case len(value) < minSecret, strings.EqualFold(value, "true"), strings.EqualFold(value, "false"):
	case isSecretName(name):
		*s = append(*s, value)
		s.addCredentials(value)
		s.addParts(value)
	case isURL(value):
		s.addURL(value)
	case publicName.MatchString(name), isOrdinary(value):
	case sentence.MatchString(value):
		s.addParts(value) // it may be "password: swordfish"
	default:
		*s = append(*s, value)
		s.addParts(value)
	}
}

func isSecretName(name string) bool {
	return secretName.MatchString(name) && !publicName.MatchString(name)
}

func isURL(value string) bool {
	parsed, err := url.Parse(value)
	return err == nil && parsed.Host != "" && !strings.ContainsAny(value, " ;")
}

func isOrdinary(value string) bool {
	if ordinaryValue.MatchString(value) || len(value) < 10 && shortName.MatchString(value) {
		return true
	}
	if !strings.HasPrefix(value, "/") {
		return false
	}
	_, err := os.Lstat(value) // an error must still name its file
	return err == nil
}

// addCredentials knows the shape "Scheme credentials", and what Basic encodes.
func (s *secretList) addCredentials(value string) {
	if words := strings.Fields(value); len(words) == 2 {
		*s = append(*s, words[1])
		if decoded, err := base64.StdEncoding.DecodeString(words[1]); err == nil && strings.EqualFold(words[0], "Basic") {
			_, password, _ := strings.Cut(string(decoded), ":")
			*s = append(*s, password)
		}
	}
}

// addParts looks into JSON, forms, XML, cookies, connection strings and command lines.
func (s *secretList) addParts(value string) {
	if strings.ContainsAny(value[:1], "{[") && json.Valid([]byte(value)) {
		var document any
		decoder := json.NewDecoder(strings.NewReader(value))
		decoder.UseNumber()
		_ = decoder.Decode(&document) // it is valid
		s.addJSON("", document)
		return
	}
	for _, match := range assignment.FindAllStringSubmatch(value, -1) {
		s.addEncoded(match[1], strings.Join(match[2:], ""))
	}
	for _, match := range labelledSecret.FindAllStringSubmatch(value, -1) {
		s.add(match[1]+match[2], strings.Join(match[3:], ""))
	}
	for _, part := range unnamedPart.FindAllString(value, -1) {
		switch {
		case strings.Contains(part, "://"):
			s.addURL(part)
		case strings.HasPrefix(part, "-p"):
			*s = append(*s, part, part[2:])
		case generated.MatchString(part) && !isOrdinary(part):
			*s = append(*s, part)
		}
	}
	if _, password, ok := strings.Cut(value, ":"); ok && !strings.ContainsAny(value, " \n") && !isOrdinary(password) { // user:password
		password, _, _ = strings.Cut(password, "@")
		*s = append(*s, password)
	}
}

func (s *secretList) addJSON(name string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			s.addJSON(key, field)
		}
	case []any:
		for _, item := range value {
			s.addJSON(name, item)
		}
	case string:
		s.add(name, value)
	case json.Number:
		if isSecretName(name) {
			s.add(name, value.String())
		}
	}
}

// addEncoded considers a value that may be percent-encoded.
func (s *secretList) addEncoded(name, value string) {
	if decoded, err := url.QueryUnescape(value); err == nil {
		value = decoded // redact finds its encoded spellings too
	}
	s.add(name, value)
}

func (s *secretList) addURL(address string) {
	parsed, err := url.Parse(address)
	if err != nil {
		*s = append(*s, address)
		return
	}
	for pair := range strings.SplitSeq(parsed.RawQuery, "&") {
		name, value, named := strings.Cut(pair, "=")
		if !named {
			name, value = "", pair
		}
		s.addEncoded(name, value)
	}
	if parsed.Path != "/shard" { // the default, which most calls have
		for segment := range strings.SplitSeq(parsed.Path, "/") {
			s.add("", segment)
		}
	}
	if user := parsed.User; user != nil {
		password, _ := user.Password()
		basic := user.Username() + ":" + password
		s.add("", user.Username())
		*s = append(*s, password, basic, base64.StdEncoding.EncodeToString([]byte(basic)))
	}
}

// addArguments knows "--flag value", "--flag=value" and "-fvalue". Many programs take a password as -p.
func (s *secretList) addArguments(arguments []string) {
	var flag string
	for _, argument := range arguments {
		name, value, assigned := strings.Cut(argument, "=")
		switch {
		case flag == "-p" && !strings.ContainsAny(argument[:min(len(argument), 1)], "-/.0123456789"): // not a flag, a folder or a port
			s.add("password", argument)
		case !strings.HasPrefix(argument, "-"), isSecretName(flag) && !strings.HasPrefix(argument, "--"):
			s.add(flag, argument)
		case strings.HasPrefix(argument, "-p") && len(argument) >= 2+minSecret:
			*s = append(*s, argument, argument[2:])
			s.add(name, value)
		case assigned:
			s.add(name, value)
		case !strings.HasPrefix(argument, "--") && len(argument) > 2:
			s.add("", argument[2:])
		}
		flag = ""
		if strings.HasPrefix(argument, "-") && !assigned {
			flag = argument
		}
	}
}
