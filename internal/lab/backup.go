package lab

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"go.etcd.io/bbolt"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// Backup is what "etcdctl snapshot save" would have written. It is gone when the lab closes.
type Backup struct{ path string }

// Snapshot backs up a cluster that the lab started.
func (l *Lab) Snapshot(ctx context.Context) (Backup, error) {
	if !l.config.ours() {
		return Backup{}, ErrNotOurs
	}
	stream, err := l.admin.Snapshot(ctx)
	if err != nil {
		return Backup{}, err
	}
	defer stream.Close()
	file, err := os.CreateTemp(l.workspace.Folder, "*.db")
	if err != nil {
		return Backup{}, err
	}
	size, err := io.Copy(file, stream)
	if err == nil {
		err = file.Truncate(size - sha256.Size) // etcd appends a checksum to the database
	}
	return Backup{file.Name()}, errors.Join(err, file.Close())
}

// Restore kills the only member, and starts it again from a backup, at the same address. As after
// "etcdutl snapshot restore", keys, leases and the revision are the backup's, and Raft starts afresh.
// It returns the moment of the kill, once the member serves.
func (l *Lab) Restore(ctx context.Context, backup Backup) (clock.Instant, error) {
	members := l.Members()
	if len(members) != 1 {
		return 0, errors.New("only a cluster of one member that etcdlab started can be restored")
	}
	m := members[0]
	defer l.ExpectOutage()()
	at, err := m.Kill()
	if err != nil {
		return 0, err
	}
	if err := backup.unpack(m.dataDir()); err != nil {
		return 0, fmt.Errorf("restoring the backup: %w", err)
	}
	_, err = m.Restart(ctx)
	return at, err
}

// unpack leaves a data folder with a database but no Raft log, on which every etcd from 3.4 starts a
// new cluster. etcdutl would write a log too, but only in the format of its own version.
func (b Backup) unpack(dataDir string) error {
	path := filepath.Join(dataDir, "member", "snap", "db")
	content, err := os.ReadFile(b.path)
	if err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(dataDir), os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)); err != nil {
		return err
	}
	db, err := bbolt.Open(path, 0o600, nil)
	if err != nil {
		return err
	}
	return errors.Join(db.Update(func(tx *bbolt.Tx) error {
		// The new log adds the member again, and etcd would skip its entries up to the old index.
		return errors.Join(tx.DeleteBucket([]byte("members")), tx.Bucket([]byte("meta")).Put([]byte("consistent_index"), make([]byte, 8)))
	}), db.Close())
}
