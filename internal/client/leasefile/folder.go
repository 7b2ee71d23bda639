// Package leasefile ties an etcd lease to a file that its owner keeps locked. The kernel drops the lock
// when the last process that has the file open is gone, and never sooner, so whoever gets the lock may
// revoke the lease. Whatever is in doubt is left to expire. docs/reap.md has the format.
package leasefile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Suffix ends the name of every lease file.
const Suffix = ".lease"

// A Folder is the absolute path of a folder in which a lock is proof of life.
type Folder string

// OpenFolder makes the folder if it is missing, and fails unless it can be trusted.
func OpenFolder(path string) (Folder, error) {
	if errUnsupported != nil {
		return "", errUnsupported
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return "", fmt.Errorf("cannot make the folder for lease files: %w", err)
	}
	path, err := filepath.Abs(path)
	if err == nil {
		_, err = Folder(path).Stat()
	}
	return Folder(path), err
}

// Stat fails unless the folder can be trusted now.
func (d Folder) Stat() (fs.FileInfo, error) {
	folder, err := os.Open(string(d))
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return trusted(folder, 0o022)
}

// trusted refuses a file or folder through which another user could name a lease, or whose locks can lapse.
func trusted(file *os.File, forbidden fs.FileMode) (fs.FileInfo, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	switch owner := identify(info).owner; {
	case !isLocal(file):
		return nil, fmt.Errorf("%s is not on a known local file system, so a lock there may lapse while its owner lives; use a folder under /run", file.Name())
	case owner != 0 && owner != os.Geteuid():
		return nil, fmt.Errorf("%s belongs to user %d, who could have any lease revoked; run the holders and the reaper as one user", file.Name(), owner)
	case info.Mode()&forbidden != 0:
		return nil, fmt.Errorf("others can write to %s, and so have any lease revoked; run chmod go-w on it, or name a new folder", file.Name())
	}
	return info, nil
}

// Names lists the lease files.
func (d Folder) Names() (names []string, _ error) {
	entries, err := os.ReadDir(string(d))
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), Suffix) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// Veto takes an error of [Folder.Open]. It returns nil only if that file cannot be a living owner's.
// Otherwise no lease may be revoked, since the file could share any of them.
func Veto(err error) error {
	if err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, errAbandoned) {
		return nil
	}
	return fmt.Errorf("nothing is reaped beside a file that may share any lease: %w", err)
}

// Sweep reaps the files whose owners are dead already. The error says why leases are left to expire.
func (d Folder) Sweep(ctx context.Context, client *clientv3.Client) error {
	names, err := d.Names()
	if err != nil {
		return err
	}
	var dead []*File
	living := map[clientv3.LeaseID]bool{}
	for _, name := range names {
		f, err := d.Open(name)
		if veto := Veto(err); veto != nil {
			return veto
		} else if err != nil {
			continue
		}
		if f.TryLock() {
			defer f.Close()
			dead = append(dead, f)
		} else {
			living[f.Lease] = true
			f.Close()
		}
	}
	var reaping sync.WaitGroup
	failures := make([]error, len(dead))
	for i, f := range dead {
		if !living[f.Lease] {
			reaping.Go(func() {
				if _, err := f.Reap(ctx, client); err != nil {
					failures[i] = fmt.Errorf("%s: %w", f.name, err)
				}
			})
		}
	}
	reaping.Wait()
	return errors.Join(failures...)
}
