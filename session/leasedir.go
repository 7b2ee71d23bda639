package session

import (
	"context"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/leasefile"
)

// WithLeaseDir keeps a locked file in dir for each session, so that a crash of this process costs
// milliseconds and not a TTL. "etcdlab reap" on that folder revokes the leases as soon as the process is
// dead. With no reaper, the next keeper on the folder does so when it opens its first session.
//
// A frozen process keeps its leases. So does one that has left a child running, if that was started while
// the session was open and has not closed what it inherited. A dead holder's last write may arrive after
// its successor's first, so have the resource check fencing tokens.
//
// The folder is made if it is missing. [Keeper.Open] fails if others can write to it, if it is not on a
// local file system, or if the system is neither Linux nor macOS. An empty dir turns the option off.
func WithLeaseDir(dir string) Option { return func(k *Keeper) { k.leaseDir = dir } }

// openLeaseDir checks the folder, and the first time frees what dead processes have left there.
func (k *Keeper) openLeaseDir(ctx context.Context) (leasefile.Folder, error) {
	if k.leaseDir == "" {
		return "", nil
	}
	folder, err := leasefile.OpenFolder(k.leaseDir)
	if err == nil && !k.swept.Load() {
		if err := folder.Sweep(ctx, k.client); ctx.Err() == nil {
			if k.swept.Store(true); err != nil && k.logger != nil {
				k.logger.Warn("leases of dead processes may be left to expire", "error", err)
			}
		}
	}
	return folder, err
}

// writeLeaseFile keeps the file until the lease is revoked, or for a TTL after the session has ended.
// The lease may linger that long, and a process often exits on a loss.
func (s *Session) writeLeaseFile(folder leasefile.Folder) (err error) {
	if folder == "" {
		return nil
	}
	if s.withdraw, err = folder.Create(s.lease, s.cluster); err != nil {
		s.end(ErrClosed)
		go s.revoke(s.keeper.ctx) //nolint:errcheck // it has no keys, and expires by itself
		return err
	}
	context.AfterFunc(s.ctx, func() { time.AfterFunc(s.ttl, s.withdraw) })
	return nil
}
