package history

// Cause is the mistake that a finding points to. Findings with one cause are one finding.
type Cause struct{ Name, Why, Remedy string }

// The mistakes of a client that enters when it should not.
var (
	FailsOpen = Cause{
		"fails-open", "The lock fails open: when requests fail, an acquire succeeds although etcd has not granted it.",
		"After an error, try again or fail. Enter only on a reply that shows the lock to be yours.",
	}
	EndedWatch = Cause{
		"ended-watch", "A watch that ends, as on a compaction, is taken for the holder's release.",
		"Whenever a watch ends, for whatever reason, read the keys again before entering.",
	}
	SkipsQueue = Cause{
		"skips-queue", "A waiter enters on a watch event, without reading whether an older key is left.",
		"Enter only after one read has shown the waiter's own key, and no older one.",
	}
	DeadWaiter = Cause{
		"dead-waiter", "A waiter whose key has gone enters all the same, because it does not look whether its own key still exists.",
		"Confirm the waiter's own key in the read that shows nobody ahead of it.",
	}
	LateEntry = Cause{
		"late-entry", "The reply that granted the lock came after the lease had expired, and the client entered on it.",
		"Before entering, check by the client's own clock that the lease still has time, counted from when its request was sent.",
	}
	IgnoresHolder = Cause{
		"ignores-holder", "A client enters although the holder's key is there: it misreads etcd's reply, or looks at the wrong keys.",
		"Enter only if the transaction succeeded, or the read shows no key older than the client's own.",
	}
	UnconditionalWrite = Cause{
		"unconditional-write", "A client overwrites the holder's key: it writes without the condition that the key does not exist.",
		"Look and take in one transaction that compares the key's create revision with 0, every time.",
	}
	SharedKey = Cause{
		"shared-key", "Two callers on one session use the same key, so etcd takes them for one holder.",
		"Give each acquisition a key of its own, or line up a session's callers inside the process.",
	}
	Unexplained = Cause{
		"unexplained", "The clients' messages could not be read, so the cause is unknown.", "Check the lock without TLS, or without --endpoints.",
	}
)

// The mistakes of a holder that goes on when it should not.
var (
	NeverTold = Cause{
		"never-told", "The lock has no way to say that it was lost, so the work cannot stop.",
		`Report the loss before the lease can expire, and give the driver the ability "lost". Until then, only a resource that checks tokens is safe.`,
	}
	LateNotice = Cause{
		"late-notice", "A holder whose renewals go unanswered does not stop by its own clock before the lease can expire.",
		"Count the TTL from when the last acknowledged renewal was sent, less a margin, and stop then, whatever request is under way.",
	}
	IgnoredExpiry = Cause{
		"ignored-expiry", `A renewal is answered with "lease not found", or a TTL of 0, and the work goes on: that counts as a success, or the loss is not passed on.`,
		"Look at the TTL in each renewal's reply, and stop the work if it is not above 0.",
	}
	UnwatchedKey = Cause{
		"unwatched-key", "The holder minds its lease, but not its key, so it does not notice that the key was deleted.",
		"Watch the holder's own key, or read it with each renewal and compare its create revision.",
	}
	StaleRead = Cause{
		"stale-read", "When renewals fail, the holder trusts a serializable read, which a member that is cut off answers from old data.",
		"Let only an acknowledged renewal extend the hold, and use linearizable reads.",
	}
	NotRenewed = Cause{
		"not-renewed", "The lease is not renewed in time: the renewals are too rare, or have stopped.",
		"Renew every third of the TTL until the release, under a context of the session's own, and go on after an error.",
	}
	ReleasesEarly = Cause{
		"releases-early", "The holder revokes its own lease before it tells the work to stop.", "Report the loss first, and clean up afterwards.",
	}
	ResignsEarly = Cause{
		"resigns-early", "When it is told to stop, the leader gives up its key while its work goes on.", "Stop the work first, and resign afterwards.",
	}
	OrphanWork = Cause{
		"orphan-work", "The work outlives the process that holds the lock.", "Have the work die with that process, or have the resource check tokens.",
	}
)

// The mistakes of a release.
var (
	StaleRelease = Cause{
		"stale-release", "A release or a clean-up that comes late deletes a key which belongs to a later acquisition.",
		"Delete in a transaction that compares the key's create revision with the one that was acquired.",
	}
	RetriedRelease = Cause{
		"retried-release", "A release that failed is sent again later, by the key's name alone, and deletes the key of a later acquisition.",
		StaleRelease.Remedy,
	}
	SharedLease = Cause{
		"shared-lease", "Releasing one lock also deletes the key of another lock of the same client.",
		"Delete only the lock's own key, and revoke a lease only when nothing else uses it.",
	}
)

// The mistakes of tokens.
var (
	EarlyToken = Cause{
		"early-token", "The token is drawn when the wait begins, but waiters do not enter in that order.",
		"Use the revision of the write that won the lock as the token.",
	}
	LateToken = Cause{
		"late-token", "The token is read after the lock was won, so a client that is paused in between gets a higher one than its successor.", EarlyToken.Remedy,
	}
	TokenShrinks = Cause{
		"token-does-not-grow", "The token is not one that etcd raises from each holder to the next.", "Use the create revision of the holder's key as the token.",
	}
)

// The mistakes that leave a client waiting.
var (
	DeadSession = Cause{
		"dead-session", "After a fault the client has no live lease, and does not get a new one: a session that has ended is never replaced, so the process can never lock again.",
		"When the session has ended, or etcd answers that its lease is not found, open a new one.",
	}
	MissedWakeUp = Cause{
		"missed-wake-up", "A waiter sleeps on a watch that missed the release, or that has ended.",
		"Watch from the revision of the last read, read again whenever the watch ends, and end the wait when the session does.",
	}
	WaitsForItself = Cause{
		"waits-for-itself", "An attempt that failed left a key, and the client now waits behind that key of its own.",
		"After an unknown outcome, look whether the key is the client's own, or revoke its lease.",
	}
	HungCall = Cause{
		"hung-call", "The acquire waits for a reply that will never come, or has stopped trying.",
		"Give each request a time limit, and try again after it, with a pause that stays well below the TTL.",
	}
	BlockedInProcess = Cause{
		"blocked-in-process", "An acquire waits for something in its own process, such as a mutex or a pool, which a wait or a hold of another lock has taken.",
		"Keep no mutex, worker or connection for the length of a wait or a hold, unless it belongs to that lock alone.",
	}
	HungRelease = Cause{"hung-release", "The release never returns after a fault.", "Give it a time limit, after which the lease is left to expire."}
	Neighbour   = Cause{
		"neighbouring-name", "A lock counts the keys of another whose name begins with its own.", "End the prefix with a slash.",
	}
)

// The mistakes that leave something behind.
var (
	LeftByWaiter = Cause{
		"left-by-waiter", "An acquire that fails or is called off leaves its key, and the living session keeps it there.",
		"After any error, also one with an unknown outcome, delete the key until etcd confirms it, or revoke the lease.",
	}
	LeftByRelease = Cause{
		"left-by-release", "A release that does not get through leaves the key, which blocks the others for as long as its lease lasts.",
		"Repeat the release, or revoke the lease, until etcd confirms it.",
	}
	NoLease       = Cause{"no-lease", "The key has no lease, so it outlives its owner.", "Put the key on the client's lease in the write that creates it."}
	OrphanRenewer = Cause{
		"orphan-renewer", "A child process renews the lease, and outlives its parent.", "Renew in the process that holds, or have the child exit with its parent.",
	}
	LeakedLease = Cause{
		"leaked-lease", "The client goes on renewing old leases that it no longer uses.", "Stop renewing a lease when its lock is released, or use it again.",
	}
)

// The mistakes that cost availability.
var (
	GivesUp = Cause{
		"gives-up", "The client gives up by itself: a time limit or a context ends the wait or the hold although etcd is well.",
		"Let only the caller end a wait, and only the lease end a hold.",
	}
	HotRetry = Cause{"hot-retry", "A request that fails is tried again with no pause.", "Pause between tries, for at least some tens of milliseconds and with jitter."}
)
