// Package coord is the protocol by which sidecars share a job: members,
// election, the plan, shard records and history. It reads and writes nodes. The
// decisions are pure functions in packages job and source, and package sidecar
// runs the loop.
//
// A [Session] is a process's presence in the registry, with its [Lease] and its
// [Clock]. A [View] is a copy of one job's nodes, and a [Tx] changes them. A
// [Membership] is a process's part in a job, and a [Leader] does the leader's work.
//
// # One rule
//
// There is no scheduler. Every shard has a durable record of how far it has got,
// and a shard's owner runs whatever the record says is owed. Failover, catching
// up and retrying after a crash are not mechanisms of their own: each is an
// owner reading a record that is behind.
//
// The registry is the authority on everything. A watch is only a hint to read
// again, and a read may be stale, so nothing is ever done on a read alone: the
// app is called after a versioned write, and never before.
//
// # Nodes
//
//	/namespace                      who made it: tells lost data from a removed job
//	    /@session-<id>              ephemeral; written to keep the lease
//	    /@inbox                     a table: what PostgreSQL's functions have asked for ([Inbox])
//	    /<job>                      the format version
//	        /config                 the wanted definition (job.Config)
//	        /plan                   the definitions in force, each shard's owner (job.Plan)
//	        /control                pauses, cancels and triggers (job.Control)
//	        /instances/<name>@-@<id>  ephemeral; ready, draining, app down... (job.Member)
//	        /servers/<name>         DISABLED, for as long as an operator wants
//	        /sharding/<item>        the record (job.Record)
//	        /sharding/gate          the record that carries hooks and THEN
//	        /parameters/<digest>    past parameters, for reruns; the parent lists them
//	        /inputs/<fire>          what a trigger gave its fire; the parent lists them
//	        /history/<index>        batches of outcomes (package history)
//	        /permits                each instance's part of the job's limits (job.Permits)
//	        /news/<name>            of a task job: written with its rows, and watched
//
// What grows with use is kept in tables, whose rows are read in pages:
//
//	tasks       a task (job.Task), under the start of its key and a salted hash
//	index       partition, section, time, task: what is due, held or has ended (job.Place)
//	tally       the job's counts, and a row for each transaction that has changed them since
//	families    a run's children, their results and its large signals ([Family])
//	expiry      when to look whether a family is still needed
//	events      who ordered, edited or deployed what (job.Event), stored with the order's first write
//
// Values are JSON. All but history and servers begin with a checksum; a node
// that fails it, or is missing, stops its job and is never overwritten. No node
// holds a URL, a header, a command or a secret.
//
// # Leading
//
// The plan names the leader, which alone writes it: it deals the shards to the
// members in good standing, creates records, and carries out cut-overs. It also
// sweeps control of what every shard has passed, and prunes history.
//
// A leader that drains names one of the newest members, so a rolling deploy moves
// the lead about once. One whose process leads more than its share of the jobs names
// the member that the job's name favours (job.Favourite). If the leader has gone,
// that member takes over, and if its instance has started again, the new session
// does. Taking over is a write of the plan, so of two that try, one succeeds, and
// the plan's version fails every later write of the leader before.
//
// Members go on running the shards that they have while a dead leader's session
// runs out. But no shard moves, and no new definition takes effect, until there is another.
//
// # Who reads what
//
// Only the leader reads and watches every member. Any other reads its own node, the
// leader's, and the few that job.Focus adds. The leader puts in the plan what else
// they need: who has found damage, and who should read the whole roster, to adopt a
// declaration or to show that it has not been replaced.
//
// Every member watches the plan, so it changes as seldom as it can. It leaves out
// the spares, which a job with few shards has no work for, unless the strategy
// counts them (app and round_robin). A spare then joins and leaves unnoticed by all
// but the leader.
//
// In case a watch was lost, [Session.Reconcile] has the leader read everything
// again, and the others the nodes that they act on. The views that are kept for lists
// of jobs ([Kept]) are read again too, in the background.
//
// # A run
//
// [job.RunState] has the states of a run.
//
// A claim ([Tx.Own]) writes the record with a new fence and the claimant's id,
// and checks three things in the same transaction: that the claimant is still a
// member, the version of the plan, and the version of control. A skip is guarded
// in the same way. A settle ([Tx.Settle]) writes the record and its history
// together, and needs only the fence and holder to match, so an answer is worth
// storing even under a later session. Nobody holds a waiting run, which is why a
// run moves for free between attempts and between steps.
//
// The fence is the greater of the previous one plus one and the time in
// milliseconds, so it keeps growing even if the registry loses its data.
//
// # Claiming ahead
//
// Where a lost call is sent again anyway (FAILOVER=true, without heartbeats), a
// run is claimed up to job.HeadStart before its fire, and quick runs a little
// before they have a slot, so the registry's latency is not the app's. A claim
// that waits is given back, at no cost to the run, when the plan changes, a pause
// comes, or the wait grows long. A pause returns only after job.HeadStart, by
// when no claim from before it has a fire still to come.
//
// Other jobs never claim before the fire. While their calls are very quick, one
// batch of CONCURRENCY runs is claimed as the batch before it is called, so a crash
// leaves at most that many claims that were never sent.
//
// # Cancelling
//
// A cancel is three writes. The first puts the order in control, which stops every
// later claim. The second marks each open run's record, so that no answer on its
// way can undo it. The third touches control, which makes holders read their
// records and hang up.
//
// # Lost replies
//
// Every transaction holds a write that cannot succeed twice, so one whose reply
// was lost is sent again until it succeeds or conflicts. On a conflict the
// caller reads and decides afresh. A claim that may have been stored, but was
// not acted on, is settled as never sent.
//
// All jobs of a session share transactions: whatever is written while one is
// under way goes into the next. A conflict fails only the job that caused it.
//
// # Takeover and the lease
//
// A call stays with its holder for as long as that session's node exists,
// whatever the plan says. Once it is gone, the owner applies the FAILOVER that
// is stored in the claim.
//
// A client that is cut off is never told that its session has expired, so each
// session keeps a lease on its own monotonic clock, renewed by a write eight
// times a timeout. When the lease lapses, open calls are hung up, and this is
// before any other instance can take over. An interruption of up to half the
// timeout disturbs nothing. Only a frozen process can overstay, and its call
// then has the lower fence. Under FAILOVER=hold nobody else may take the run, so
// the call is left open and its answer is stored late. With CLUSTER_CONCURRENCY it
// is hung up all the same, since its slot goes to another instance.
//
// A reporting run lives by its heartbeats instead. Each writes the record,
// through any sidecar. Silence is a record unchanged for the timeout, on the
// monotonic clock, counted only while the registry has been answering. The holder
// judges it. The owner does so only once the holder has had time to tell its app to stop.
//
// Usually one sidecar is the holder and the owner, and takes the heartbeats too. It
// then only checks a [Pin] for those that bring no checkpoint, and keeps their time
// in memory. The pin fails once the plan changes. So any other judge counts silence
// only since it has owned the run, and since the first plan that it missed after the
// record's last change. It checks the plan as it acts.
//
// # Cut-over
//
// A change of schedule, shard count or parameters makes a new epoch. The leader
// freezes the plan, which stops claims, reads every record, and publishes a
// boundary: the later of now and the newest fire claimed, and the last trigger.
// Any leader can finish a frozen plan. Work up to the boundary belongs to the
// old epoch and later work to the new, so all shards of a fire agree on its
// definition. Each shard passes from one to the next at its own pace, unless the
// count changes. Then the new epoch starts once the old one is settled everywhere,
// and the leader has made all shards' windows go on from one instant.
//
// A rerun under an older count gets an epoch of its own in the same way, followed
// by one with the present definition. Past parameters need no epoch: the run
// names them by their digest.
//
// # Lockstep
//
// With hooks or THEN, the gate's record takes the fires, and the shards follow
// it. Its runs are the hooks, claimed and settled like any other. The move that
// closes a fire notes in the gate's record that the jobs of THEN are owed it. One
// transaction for each such job then writes its trigger and marks the fire taken.
//
// # Limits
//
// Under CLUSTER_CONCURRENCY an instance opens no more calls than it has slots in
// permits, and gives a slot up only once its call has ended. Those of a session that
// is gone are free, but 202 runs outlive it, so their new owner counts them as its own
// first. Under RATE an instance reserves start times there, on the registry's clock,
// and a call that misses its time is not sent. Nothing is saved up, so no restart
// grants a burst.
//
// # Tasks
//
// A task job's shards are job.Partitions partitions, and a key's hash picks one.
// Creating a task's row is what makes its key unique. The row holds a record, which
// is claimed and settled as a shard's is, and every write of it moves its one row
// in the index in the same transaction. A running task keeps its place among the
// due ones, so the next owner finds it first.
//
// An owner holds only the head of its partitions' index ([Index]), and reads a task
// shortly before it is due. Any other writer of a row also writes a node of news.
// An owner who has missed a version of that node scans again from the start, so a
// task that is backdated or committed late is still found. The owner's own writes
// are guarded by the plan, and need no news.
//
// A PUT, a DELETE and a claim race on the row's version. If the claim has won, the
// order is stored in the open run, and waits for the holder to give the claim back
// or to say that the call has begun.
//
// # Workflows
//
// A step's record names its children, which are stored in pieces before it or with
// it, and count only through that name. The rest is follow-ups (job.FollowUp), which
// the record owes as it may owe a run, and package workflow does:
//
//   - Spawn: each transaction creates some children and moves the parent's record on.
//   - Deliver: a child's end is first stored in its own row. A later transaction marks
//     it delivered, stores its result and counts it in the job.Family.
//   - Park: the parent says in the job.Family at which count it goes on. The delivery
//     that reaches that count writes the parent's record. test/model checks this.
//   - Cancel: each child is cancelled before its own children are listed, and the
//     holders of claimed ones are waited for.
//
// A signal is a write of the run's record. What a step is given is fixed in the
// record before its first call, so a retry gets the same.
//
// # A registry that goes back
//
// A process remembers the versions, pauses and edits that it has seen. If a node
// comes back older, the registry was restored. The process then puts the pauses
// and edits back, and excludes from sending everything that was owed before it
// lost touch. Those runs are recorded unknown.
//
// # Export and restore
//
// A [Store] works on a namespace without being a member of anything. A restore marks the
// namespace's node, and a session that finds that mark closes. A move pauses every job in
// a way that stops all claims, and leaves that pause out of the export.
//
// # From format 1
//
// A new process stays out of a job of format 1 until no old member can claim a
// run or settle a call. One transaction then deletes the remaining members,
// replaces their parent, and raises the format. See upgrade.go.
//
// # Clocks
//
// Fires follow the wall clock. Each renewal of the lease returns the registry's
// time, which is carried forward on the monotonic clock, so a wall clock that
// steps is noticed at once, before it can use up fires that have not come.
package coord
