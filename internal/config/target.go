package config

import (
	"errors"
	"fmt"
	"net/textproto"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

func parseMethod(text string) (string, error) {
	methods := []string{"GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"}
	if text = strings.ToUpper(text); !slices.Contains(methods, text) {
		return "", errors.New("must be one of " + strings.Join(methods, ", "))
	}
	return text, nil
}

// parseHeaders names a header only once its name is known to be no misplaced secret.
func parseHeaders(text string) (map[string]string, error) {
	if !strings.HasPrefix(text, "{") {
		return nil, errors.New(`must be a JSON object, such as {"X-Tenant": "eu"}`)
	}
	pairs, err := parsePairs(text)
	if err != nil {
		return nil, err
	}
	headers := make(map[string]string, len(pairs))
	for i, p := range pairs {
		name, text := textproto.CanonicalMIMEHeaderKey(strings.TrimSpace(p.key)), strings.TrimSpace(p.text)
		_, twice := headers[name]
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			return nil, fmt.Errorf("the name of header %d is not one that HTTP allows", i+1)
		case !httpguts.ValidHeaderFieldValue(text):
			return nil, fmt.Errorf("the value of %s has a line break or a control character", name)
		case twice:
			return nil, fmt.Errorf("%s is given twice", name)
		case slices.Contains([]string{"Content-Length", "Transfer-Encoding", "Shardingcontext", "Shardcar-Run-Id", "Shardcar-Fence"}, name):
			return nil, fmt.Errorf("%s is set by shardcar, for each call", name)
		}
		headers[name] = text
	}
	return headers, nil
}

// completeTarget fills in the Target from the one of PATH, URL and COMMAND that applies.
func (d *draft) completeTarget(p *process, src *source, r *report) {
	exclude := func(key string, others ...string) {
		for _, other := range others {
			if src.has(other) {
				r.refuse(src.at(other), "cannot be set together with %s", src.spell(key))
			}
		}
	}
	switch {
	case src.has("command"):
		exclude("command", "path", "url", "method", "body", "headers")
	case src.has("url"):
		exclude("url", "path")
		own, err := parseURL(d.Target.URL)
		d.Target.External = err == nil && (p.appURL == nil || !strings.EqualFold(own.Host, p.appURL.Host))
	default:
		d.Target.URL = under(p.appURL, d.path)
		d.Target.HealthURL = under(p.appURL, p.healthPath)
	}
	if !src.has("body") {
		d.Target.Body = nil
	}
	d.Before, d.Target.BeforeURL = d.beforePath != "", under(p.appURL, d.beforePath)
	d.After, d.Target.AfterURL = d.afterPath != "", under(p.appURL, d.afterPath)
	d.Target.InstanceBeforeURL, d.Target.InstanceAfterURL = under(p.appURL, d.instanceBeforePath), under(p.appURL, d.instanceAfterPath)
	d.Target.AssignURL = under(p.appURL, d.assignPath)
}
