#!/bin/sh
# Usage: scripts/zookeeper.sh PORT
# Runs one ZooKeeper server on 127.0.0.1, for the demo and the tutorial, until it is
# stopped. Its data goes to zookeeper/ in the working directory.
set -eu

port=${1:?Usage: scripts/zookeeper.sh PORT}
"$(dirname "$0")/need.sh" zookeeper
jars=/usr/share/java/zookeeper.jar
[ -z "${ZOOKEEPER_HOME:-}" ] || jars="$ZOOKEEPER_HOME/*:$ZOOKEEPER_HOME/lib/*:$ZOOKEEPER_HOME/libexec/*"

# A short tick allows a short session, so that a kill is noticed soon.
mkdir -p zookeeper
cat >zookeeper/zoo.cfg <<END
dataDir=./zookeeper
clientPort=$port
clientPortAddress=127.0.0.1
tickTime=500
admin.enableServer=false
END
exec java -Xmx128m -XX:-UsePerfData -cp "$jars" org.apache.zookeeper.server.ZooKeeperServerMain ./zookeeper/zoo.cfg
