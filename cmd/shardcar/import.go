package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardcar/shardcar/internal/config"
	"github.com/shardcar/shardcar/internal/elasticjob"
	"github.com/shardcar/shardcar/internal/registry"
	"github.com/shardcar/shardcar/internal/registry/zookeeper"
	"github.com/shardcar/shardcar/internal/schedule"
)

// An importer holds the flags of the import command.
type importer struct {
	*cli
	servers, namespace string
	profiles           []string
	timeout            time.Duration
	options            elasticjob.Options
}

func (c *cli) importCommand() *cobra.Command {
	i := &importer{cli: c}
	cmd := &cobra.Command{
		Use:   "import {FILE... | --zk SERVERS --namespace NS}",
		Short: "Print ElasticJob's jobs as a jobs file",
		Long: `Reads a live namespace of ElasticJob 2.1.5 or 3.x, in which it changes nothing,
or files: Spring Boot's YAML and .properties, Spring XML, and a job's config node
as JSON or YAML. Name the files that XML imports or takes placeholders from too.
A later file's settings override an earlier one's.
With --zk it uses SHARDCAR_ZK_DIGEST and the SHARDCAR_ZK_TLS settings.

Whatever cannot be carried over is named on standard error and in a comment.
A job that would not yet run as it did comes out disabled, with the reasons and
how to enable it.`,
		Example: `  shardcar import application.yml application-prod.yml --profile prod > jobs.yaml
  shardcar import spring-job.xml job.properties --zone Asia/Shanghai > jobs.yaml
  shardcar import --zk zk-0:2181 --namespace shop --zone Asia/Shanghai \
    --start-at 2027-01-15T12:00:00Z > jobs.yaml`,
		Args: i.checkArgs,
		RunE: func(cmd *cobra.Command, files []string) error { return i.print(cmd.Context(), files) },
	}
	flags := cmd.Flags()
	flags.StringVar(&i.servers, "zk", "", "read from these ZooKeeper `SERVERS`: host:2181,host:2181[/chroot]")
	flags.StringVar(&i.namespace, "namespace", "", "ElasticJob's namespace `NS`, with --zk")
	flags.DurationVar(&i.timeout, "timeout", 30*time.Second, "give up on ZooKeeper after this `DURATION`")
	flags.StringSliceVar(&i.profiles, "profile", nil, "the active Spring `PROFILES` (default what the files say)")
	flags.Func("zone", "the JVM's time `ZONE`, for jobs that have none of their own", func(text string) error {
		i.options.Zone = strings.TrimSpace(text)
		_, err := schedule.Zone(text)
		return err
	})
	flags.Func("start-at", "no job fires before this `TIME`, which is UTC unless it has an offset", func(text string) (err error) {
		i.options.StartAt, err = schedule.ParseTime(text, time.UTC)
		return err
	})
	return cmd
}

func (i *importer) checkArgs(_ *cobra.Command, files []string) error {
	i.servers, i.namespace = strings.TrimSpace(i.servers), strings.Trim(i.namespace, "/ ")
	switch {
	case (i.servers == "") != (i.namespace == ""):
		return errors.New("--zk and --namespace go together")
	case (i.servers == "") == (len(files) == 0):
		return errors.New("give either files, or --zk and --namespace")
	case i.servers != "" && i.profiles != nil:
		return errors.New("--profile is for files; a namespace has no profiles")
	}
	return nil
}

func (i *importer) print(ctx context.Context, files []string) error {
	source, err := i.read(ctx, files)
	if err != nil {
		return err
	}
	i.options.Now = i.now()
	file, notes, err := source.Convert(i.options)
	if err != nil {
		return err
	}
	if _, err := io.WriteString(i.out, file); err != nil {
		return fmt.Errorf("write the jobs file: %w", err)
	}
	for _, note := range notes {
		fmt.Fprintln(i.errOut, "note:", note)
	}
	return nil
}

func (i *importer) read(ctx context.Context, files []string) (*elasticjob.Source, error) {
	if len(files) > 0 {
		source, err := elasticjob.ReadFiles(files, i.profiles)
		if err != nil {
			return nil, usageError{err}
		}
		return source, nil
	}

	zk, err := i.ensemble()
	if err != nil {
		return nil, usagef("%s", strings.ReplaceAll(err.Error(), "SHARDCAR_ZK_SERVERS=", "--zk "))
	}
	ctx, cancel := context.WithTimeout(ctx, i.timeout)
	defer cancel()
	session, err := zookeeper.New(zookeeper.Options{
		Servers: zk.Servers, Chroot: zk.Chroot, SessionTimeout: zk.SessionTimeout, Digest: zk.Digest, TLS: zk.TLS,
	}).Connect(ctx, func(registry.Event) {})
	if err != nil {
		return nil, err
	}
	defer session.Close()
	source, err := elasticjob.ReadNamespace(ctx, session, i.namespace, i.servers, zk.Digest != "")
	if errors.Is(err, elasticjob.ErrNoJobs) {
		return nil, usageError{err}
	}
	return source, err
}

// ensemble reads --zk and the SHARDCAR_ZK_* variables as a sidecar would. The
// rest of the environment need not be valid, so it is left out.
func (i *importer) ensemble() (config.ZooKeeper, error) {
	environ := slices.DeleteFunc(slices.Clone(i.environ), func(v string) bool { return !strings.HasPrefix(v, "SHARDCAR_ZK_") })
	settings, err := rules().LoadRegistry(append(environ, "SHARDCAR_ZK_SERVERS="+i.servers, "SHARDCAR_NAMESPACE=import"))
	return settings.ZooKeeper, err
}
