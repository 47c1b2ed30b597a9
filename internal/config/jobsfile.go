package config

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/shardcar/shardcar/internal/job"
)

// The YAML library holds a whole document in memory, and aliases let a short file
// stand for any amount of text. So each limit holds twice: for the file as it is,
// and for its jobs with their aliases written out.
const (
	maxJobsFile = 16 << 20 // bytes
	maxItems    = 300_000  // as countItems counts them
)

// A jobsFile turns YAML into sources. It reads nodes rather than values, so that
// a scalar stays the text that was typed, and every problem has a line.
type jobsFile struct {
	name     string
	settings table[draft]
	*report
	bytes, items int // read so far, through aliases too
}

func readJobsFile(path string, r *report) []*source {
	data, err := r.files.read(path, maxJobsFile, false)
	if err != nil {
		r.refuse(&value{where: envPrefix + "JOBS_FILE", text: path, hidden: !looksLikePath(path)}, "%v", err)
		return nil
	}
	return parseJobsFile(path, string(data), r)
}

// oddSeparator matches a character that looks like YAML's space or colon, where one of those belongs.
var oddSeparator = regexp.MustCompile(`(?m)^[ -]*(?:[\w-]+:?)?[^\P{Zs} ]|^[ -]*[\w-]+：`)

func parseJobsFile(name, text string, r *report) []*source {
	f, earlier := &jobsFile{name: name, settings: jobSettings(), report: r}, len(r.problems)
	if countItems(text) > maxItems {
		f.refuseSize("")
		return nil
	}
	sources := f.parse(text)
	if len(r.problems) == earlier {
		return sources
	}
	if strings.HasPrefix(trim(text), "```") {
		r.problems = r.problems[:earlier]
		f.refuse(&value{where: name, hidden: true}, "starts with ```, as text copied from Markdown does; remove those lines")
		return nil
	}
	// An odd separator cannot be seen, and the problems that it causes would mislead.
	if found := oddSeparator.FindStringIndex(text[:min(len(text), maxValueFile)]); found != nil {
		odd, _ := utf8.DecodeLastRuneInString(text[:found[1]])
		r.problems = r.problems[:earlier]
		f.refuse(&value{where: fmt.Sprintf("%s:%d", name, 1+strings.Count(text[:found[1]], "\n")), hidden: true},
			"has a no-break space or a wide character (%U) where YAML needs a plain space or colon; type it again", odd)
		return nil
	}
	return sources
}

// countItems counts the marks that start a key, a list's item or a comment. It does
// not parse, so a comma inside a value counts too. A mark makes at most two nodes.
func countItems(text string) (n int) {
	for i := range len(text) {
		switch text[i] {
		case ',', '[', '{', '#':
			n++
		case ':', '-', '?':
			if i+1 == len(text) || text[i+1] <= ' ' || text[i+1] >= utf8.RuneSelf {
				n++
			}
		}
	}
	return n
}

func (f *jobsFile) refuseSize(how string) {
	f.refuse(&value{where: f.name, hidden: true}, "%sis over the limit of %d MiB, or of %s keys, items and commas; split the jobs between sidecars",
		how, maxJobsFile>>20, thousands(maxItems))
}

func (f *jobsFile) tooLarge() bool { return f.bytes > maxJobsFile || f.items > maxItems }

// stopped reports whether reading on would only cost time.
func (f *jobsFile) stopped() bool { return f.tooLarge() || f.full() }

func (f *jobsFile) parse(text string) []*source {
	var jobs []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); !f.stopped(); {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			f.refuse(&value{where: f.name, hidden: true}, "%s", syntaxProblem(err))
			return nil
		}
		jobs = append(jobs, f.list(document.Content[0])...)
	}
	if len(jobs) > job.MaxJobs && !f.tooLarge() {
		f.problems = append(f.problems, tooManyJobs(len(jobs)))
		return nil
	}

	var sources []*source
	for _, node := range jobs {
		switch {
		case f.stopped(), isNull(node):
		case resolve(node).Kind == yaml.MappingNode:
			sources = append(sources, f.job(node))
		default:
			f.refuse(f.at(node, "jobs"), "each job must be a map of settings, starting like `- name: billing`")
		}
	}
	if f.tooLarge() {
		f.refuseSize("with its aliases written out, it ")
		return nil
	}
	return sources
}

func syntaxProblem(err error) string {
	const hint = "check the indentation, which takes spaces and no tabs, and put quotes around a value that starts with * or @, as a cron may"
	problem := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.Contains(problem, "anchor") {
		problem = "a value starts with * but names no anchor" // the library would quote it, and it may be secret
	}
	return "is not valid YAML: " + problem + "; " + hint
}

// list finds the jobs of one document.
func (f *jobsFile) list(root *yaml.Node) []*yaml.Node {
	const rule = "the file must have `jobs:` at its top, and a list of jobs under that"
	if isNull(root) {
		return nil
	}
	if root.Kind != yaml.MappingNode {
		f.refuse(f.at(root, "jobs"), rule)
		return nil
	}
	var jobs []*yaml.Node
	for _, m := range f.members(root) {
		switch key := strings.ToLower(m.key.Value); {
		case f.stopped(), strings.HasPrefix(key, "x-"), key == "jobs" && isNull(m.value):
		case key != "jobs":
			f.refuse(f.at(m.key, m.key.Value), "no such key; %s (a key that starts with x- is ignored, and can hold anchors)", rule)
		case m.value.Kind != yaml.SequenceNode:
			f.refuse(f.at(m.key, key), "must be a list: start each job with `- name: ...`")
		default:
			jobs = append(jobs, m.value.Content...)
			f.items += len(m.value.Content)
		}
	}
	return jobs
}

func (f *jobsFile) job(node *yaml.Node) *source {
	src := newSource("", f.at(node, "").where)
	lines := map[string]int{}
	for _, m := range f.members(resolve(node)) {
		if f.stopped() {
			break
		}
		key := strings.ToLower(m.key.Value)
		v, s := f.at(m.key, m.key.Value), f.settings.find(key)
		if s == nil {
			f.refuse(v, "no such job setting; did you mean %s?", nearest(key, f.settings.keys()))
			continue
		}
		if line, twice := lines[key]; twice {
			f.refuse(v, "is given twice: see line %d. Does a job lack its leading dash?", line)
			continue
		}
		lines[key] = m.key.Line

		shapes := s.traits
		if key != s.key {
			shapes = 0 // a key that ends in _file takes a path
		}
		text, err := f.flatten(m.value, shapes)
		if err != nil {
			f.refuse(v, "%v", err)
		} else if isNull(m.value) || strings.TrimSpace(text) == "" && key != "body" {
			continue
		}
		if key == "command" { // its words become a list
			f.items += len(strings.Fields(text))
		}
		v.text, v.hidden = text, false
		src.values[key] = v
	}
	return src
}

func (f *jobsFile) at(node *yaml.Node, key string) *value {
	return &value{where: fmt.Sprintf("%s:%d: %s", f.name, node.Line, plain(key)), hidden: true}
}

var errValueSize = fmt.Errorf("is over the limit of %d MiB a value, and a job's parameters may take %d KiB", maxValueFile>>20, job.MaxParameters>>10)

// flatten gives the text that a variable would hold: a list or a map becomes JSON.
func (f *jobsFile) flatten(node *yaml.Node, shapes trait) (string, error) {
	var (
		pieces   []string
		size     int
		elements []member
		brackets string
	)
	switch {
	case node.Kind == yaml.SequenceNode && shapes&list != 0:
		brackets = "[]"
		f.items += len(node.Content)
		for _, item := range node.Content {
			elements = append(elements, member{value: resolve(item)})
		}
	case node.Kind == yaml.MappingNode && shapes&mapping != 0:
		brackets, elements = "{}", f.members(node)
	case node.Kind != yaml.ScalarNode && shapes&list != 0:
		return "", errors.New("must be text or a list")
	case node.Kind != yaml.ScalarNode && shapes&mapping != 0:
		return "", errors.New("must be a map of names to values")
	case node.Kind != yaml.ScalarNode:
		return "", errors.New("must be text, not a list or a map; put quotes around JSON")
	case !strings.HasPrefix(node.ShortTag(), "!!"):
		return "", errors.New("starts with !, which YAML takes for a tag; put quotes around it")
	case len(node.Value) > maxValueFile:
		return "", errValueSize
	default:
		f.bytes += len(node.Value)
		f.items += countItems(node.Value)
		return node.Value, nil
	}
	for _, e := range elements {
		text, err := f.flatten(e.value, 0)
		if err != nil {
			return "", fmt.Errorf("the value on line %d %w", e.value.Line, err)
		}
		if text = toJSON(text); e.key != nil {
			text = toJSON(e.key.Value) + ":" + text
		}
		if size += len(text); size > maxValueFile {
			return "", errValueSize
		}
		pieces = append(pieces, text)
	}
	return brackets[:1] + strings.Join(pieces, ",") + brackets[1:], nil
}

type member struct{ key, value *yaml.Node }

// members lists a map's own members, repeats included, and then those that it
// merges in with << and does not override.
func (f *jobsFile) members(root *yaml.Node) []member {
	var (
		all     []member
		owners  = map[string]*yaml.Node{}
		visited = map[*yaml.Node]bool{} // a map can merge itself
		visit   func(*yaml.Node)
	)
	visit = func(node *yaml.Node) {
		if visited[node] {
			return
		}
		visited[node] = true
		if node.Kind == yaml.SequenceNode {
			f.items += len(node.Content)
			for _, item := range node.Content {
				visit(resolve(item))
			}
			return
		}
		var merged []*yaml.Node
		for i := 0; i+1 < len(node.Content) && !f.tooLarge(); i += 2 {
			m := member{resolve(node.Content[i]), resolve(node.Content[i+1])}
			key := strings.ToLower(m.key.Value)
			f.bytes, f.items = f.bytes+len(key), f.items+1
			if m.key.ShortTag() == "!!merge" && m.value.Kind != yaml.ScalarNode {
				merged = append(merged, m.value)
			} else if owner := owners[key]; owner == nil || owner == node {
				all, owners[key] = append(all, m), node
			}
		}
		for _, other := range merged {
			visit(other)
		}
	}
	visit(root)
	return all
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }
