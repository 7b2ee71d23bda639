package leasefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Create writes a lease's file, and keeps it locked until withdraw is called, which does not get the lease
// revoked. Every process that is started meanwhile inherits the lock, since it may be doing the holder's work.
func (d Folder) Create(lease clientv3.LeaseID, cluster uint64) (withdraw func(), _ error) {
	draft, err := os.CreateTemp(string(d), ".*.new")
	if err != nil {
		return nil, err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	info, err := trusted(draft, 0)
	if err != nil {
		return nil, err
	}
	release, err := lockForLife(draft.Name())
	if err != nil {
		return nil, err
	}
	path := filepath.Join(string(d), fmt.Sprintf("%x-%x%s", uint64(lease), cluster, Suffix))
	if _, err = fmt.Fprintf(draft, "%x\ncluster %x\norigin %s\n", uint64(lease), cluster, origin(info)); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	withdraw = sync.OnceFunc(func() {
		_ = os.Remove(path)
		release()
	})
	if err != nil {
		err = errors.Join(err, os.Remove(draft.Name()))
		release()
		return nil, err
	}
	return withdraw, nil
}

// origin names the kernel and the inode that have the lock. A copy of the file has none, and nor has
// the file itself on a disk that was moved to another host, though its owner may well be alive.
// The device tells an overlay's file from the one in the layer beneath, which has its number but not its lock.
func origin(info fs.FileInfo) string { return fmt.Sprintf("%s/%s", bootID(), identify(info).inode) }

type identity struct {
	owner int
	inode string // with its device
}
