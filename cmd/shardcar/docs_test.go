package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var updatePage = flag.Bool("update-page", false, "write docs/commands.md")

func newRoot() *cobra.Command { return (&cli{out: io.Discard, errOut: io.Discard, now: night}).root() }

// leaves gives the commands below cmd that have no others below them.
func leaves(cmd *cobra.Command) (all []*cobra.Command) {
	for _, sub := range cmd.Commands() {
		if all = append(all, leaves(sub)...); !sub.HasSubCommands() {
			all = append(all, sub)
		}
	}
	return all
}

func TestTheCommandsPageIsCurrent(t *testing.T) {
	const page, regenerate = "../../docs/commands.md", "go test ./cmd/shardcar -run CommandsPage -update-page"
	root, rows := newRoot(), ""
	for _, group := range append(root.Groups(), &cobra.Group{}) {
		for _, cmd := range leaves(root) {
			if cmd.GroupID+cmd.Parent().GroupID != group.ID {
				continue
			}
			var flags []string
			cmd.Flags().VisitAll(func(f *pflag.Flag) {
				if f.Name != "addr" && f.Name != "json" && f.Name != "reason" {
					flags = append(flags, "`--"+f.Name+"`")
				}
			})
			rows += fmt.Sprintf("\n| `%s` | %s | %s |", strings.ReplaceAll(strings.TrimPrefix(cmd.Parent().CommandPath()+" "+cmd.Use, "shardcar "), "|", `\|`), cmd.Short, strings.Join(flags, " "))
		}
	}
	want := strings.NewReplacer("{regenerate}", regenerate, "{rows}", rows, "{times}", strings.ReplaceAll(timeHelp, "\n", " "), "´", "`").Replace(commandsPage)
	if *updatePage {
		if err := os.WriteFile(page, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, _ := os.ReadFile(page); string(got) != want {
		t.Errorf("docs/commands.md is stale; regenerate it with: %s", regenerate)
	}
}

func TestEveryExampleIsAValidCommandLine(t *testing.T) {
	texts := []string{commandsPage, newRoot().Example}
	for _, cmd := range leaves(newRoot()) {
		texts = append(texts, cmd.Example)
	}
	for line := range strings.Lines(strings.ReplaceAll(strings.Join(texts, "\n"), "\\\n", "")) {
		words, _ := shellquote.Split(line)
		if len(words) < 2 || words[0] != "shardcar" {
			continue
		}
		if end := slices.IndexFunc(words, func(w string) bool { return w == "#" || w == ">" || w == "|" }); end >= 0 {
			words = words[:end]
		}
		cmd, args, err := newRoot().Find(words[1:])
		if err == nil {
			err = cmd.ParseFlags(args)
		}
		if err == nil {
			err = cmd.ValidateArgs(cmd.Flags().Args())
		}
		if err != nil {
			t.Errorf("%s: %v", strings.TrimSpace(line), err)
		}
	}
}

const commandsPage = `<!-- Generated from cmd/shardcar by: {regenerate} -->
# Commands

´shardcar´ alone runs the sidecar, with the [settings](settings.md) in its environment. SIGTERM or Ctrl-C drains it,
and a second one ends the wait. ´shardcar COMMAND --help´ explains each command, with examples.

## Did last night's billing finish?

On any one pod:

´´´sh
shardcar audit billing                  # the last 24 hours: every gap, with its reason
shardcar runs billing --outcome failed  # each failed run's own error
shardcar status billing --busy          # what open and held runs wait for
shardcar audit billing --rerun --wait   # run just the rest, and exit 0 once no gap is left
´´´

An answer that shows a problem ends with the command to type next. [Operating](operating.md) says what each order does.

## All commands

| Command | What it does | Flags |
|---|---|---|{rows}

## What they share

| Subject | Rule |
|---|---|
| The sidecar | A command talks to the sidecar at ´--addr´, or else at ´SHARDCAR_LISTEN´, and never through an HTTP proxy. All commands but ´drain´ and ´health´ act on the whole cluster. |
| The token | It comes from ´SHARDCAR_TOKEN´ or ´SHARDCAR_TOKEN_FILE´. |
| ´--json´ | It prints one JSON document in the [API's](api.md) shape, with all pages joined. Tables cut long text short, and JSON does not. Warnings and progress go to standard error. |
| Exit status | It is 0 for success, 2 for a wrong argument or setting, and 1 for any other failure. A gap in an ´audit´ is a failure, and so is a run that ´--wait´ saw end without success, or [had to leave out](operating.md#running-a-fire-again). |
| An empty value | ´--id ""´, ´--addr ""´ and the like are refused, so that an unset shell variable cannot select the default. ´--reason´ and ´--prefix´ may be empty. |
| A task's key | Put a key that starts with ´-´ after ´--´. A child's key needs ´--parent´. Tables quote a key that has spaces or control characters. |
| ´--shards´ | Write ´3´ or ´0-7,12´. A list that names no shard is refused. |
| ´--from´, ´--to´ | Both ends are included. {times} A date may have any spelling with only one reading, such as ´2027/1/15´ or ´15 Jan 2027´. So ´01/02/2027´ is refused. |
| ´--reason´ | Every order takes it, and [´events´](operating.md#who-ordered-what) lists it. |
| An order that fails | It says "not done" or "unknown whether it was done". In the second case it also says how to repeat the order safely. With ´--json´ it prints the [API's error](api.md#was-the-order-done). |
| Completion | ´source <(shardcar completion bash)´ completes job names, instances and the keys of ´edit´. It also works for ´zsh´ and ´fish´. |
`
