package zookeeper

import (
	"errors"
	"fmt"

	"github.com/go-zookeeper/zk"

	"github.com/shardcar/shardcar/internal/registry"
)

// codeTooLarge is not ZooKeeper's. A link puts it in place of a reply that is too large.
const codeTooLarge = -1000

const (
	codeNoNode = -101
	codeNoAuth = -102
)

var (
	errBadPath  = errors.New("ZooKeeper does not allow this path")
	errBadReply = inDoubt("ZooKeeper's reply was not understood")
	errACL      = fmt.Errorf("%w by the node's ACL; check SHARDCAR_ZK_DIGEST", registry.ErrNoAuth)
)

// meanings has every error code of ZooKeeper's protocol. The library has
// variables for some codes, and only the text "unknown error: CODE" for the rest,
// so the keys are texts. ErrDisconnected means that the outcome is unknown, and
// that the caller should try again.
var meanings = map[string]error{
	code(-1):                   inDoubt("ZooKeeper had an internal error"),
	code(-2):                   inDoubt("ZooKeeper found its state inconsistent"),
	code(-3):                   inDoubt("ZooKeeper found its data inconsistent"),
	code(-4):                   inDoubt("the ZooKeeper server lost its connection"),
	code(-5):                   inDoubt("ZooKeeper could not decode the request or encode the reply"),
	code(-6):                   errors.New("this server lacks a request that shardcar needs; use ZooKeeper 3.4 or later"),
	code(-7):                   inDoubt("the request timed out inside ZooKeeper"),
	zk.ErrBadArguments.Error(): errBadPath, // -8
	code(-12):                  inDoubt("the ZooKeeper server does not know the session"),
	code(-13):                  errors.New("the new ensemble would have no quorum"),
	code(-14):                  errors.New("the ensemble is already being reconfigured"),

	zk.ErrAPIError.Error():                errBadReply,                                          // -100
	zk.ErrNoNode.Error():                  registry.ErrNoNode,                                   // -101
	zk.ErrNoAuth.Error():                  errACL,                                               // -102
	zk.ErrBadVersion.Error():              registry.ErrBadVersion,                               // -103
	zk.ErrNoChildrenForEphemerals.Error(): errors.New("an ephemeral node cannot have children"), // -108
	zk.ErrNodeExists.Error():              registry.ErrNodeExists,                               // -110
	zk.ErrNotEmpty.Error():                registry.ErrNotEmpty,                                 // -111
	zk.ErrSessionExpired.Error():          registry.ErrSessionEnded,                             // -112
	code(-113):                            errors.New("ZooKeeper refused the callback"),
	zk.ErrInvalidACL.Error():              errors.New("ZooKeeper refused the node's ACL"), // -114
	zk.ErrAuthFailed.Error(): fmt.Errorf("%w: ZooKeeper refused the login; check SHARDCAR_ZK_DIGEST, "+ // -115
		"and that the server has digest authentication enabled", registry.ErrNoAuth),
	zk.ErrSessionMoved.Error(): inDoubt("the session has moved to another server"), // -118
	code(-119):                 fmt.Errorf("%w: the ZooKeeper server is read-only, since it has lost its quorum", registry.ErrUnwritable),
	code(-120): fmt.Errorf("%w: ZooKeeper refuses ephemeral nodes to a local session; set localSessionsUpgradingEnabled=true there",
		registry.ErrUnwritable),
	code(-121):                     errors.New("ZooKeeper has no such watch"),
	code(-122):                     inDoubt("the request timed out inside ZooKeeper"),
	zk.ErrReconfigDisabled.Error(): errors.New("the ensemble cannot be reconfigured"), // -123
	code(-124): fmt.Errorf("%w: ZooKeeper requires a login that was not given; set SHARDCAR_ZK_DIGEST if it takes a digest, "+
		"but shardcar cannot log in with SASL or Kerberos", registry.ErrNoAuth),
	code(-125): fmt.Errorf("%w: ZooKeeper's quota for this path is used up; raise it with setquota", registry.ErrUnwritable),
	code(-127): inDoubt("ZooKeeper is overloaded and dropped the request"),

	code(codeTooLarge): fmt.Errorf("%w: ZooKeeper's reply is over the limit of %d MiB", registry.ErrTooLarge, maxReply>>20),

	// The library finds these before it sends anything.
	zk.ErrInvalidPath.Error(): errBadPath,
	zk.ErrShortBuffer.Error(): errBadPath,
}

func code(n int) string { return fmt.Sprint("unknown error: ", n) }

func inDoubt(cause string) error { return fmt.Errorf("%w (%s)", registry.ErrDisconnected, cause) }

// translate turns the library's errors into the registry's. After an error that
// is not known to be a refusal, the outcome is unknown.
func (s *session) translate(err error) error {
	if err == nil {
		return nil
	}
	meaning, known := meanings[err.Error()]
	if !known {
		meaning = inDoubt(err.Error())
	}
	if errors.Is(meaning, registry.ErrSessionEnded) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.expire()
	}
	if errors.Is(meaning, registry.ErrDisconnected) && s.life.Err() != nil {
		return registry.ErrSessionEnded
	}
	return meaning
}
