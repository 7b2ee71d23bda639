package leasefile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/connect"
	"github.com/etcdlab/etcdlab/internal/client/retry"
)

// maxSize is how much of a file is read.
const maxSize = 4096

var (
	// ErrOtherCluster means that a file is for another reaper.
	ErrOtherCluster = errors.New("its lease is of another cluster")
	// ErrOtherOrigin means that a file was removed, but its lease was not revoked.
	ErrOtherOrigin = errors.New("the file was a copy, or from another boot or host, so it was removed and its lease is left to expire")

	// errAbandoned marks a garbled file that cannot be a living owner's, such as one that a power cut has emptied.
	errAbandoned = errors.New("nobody has it locked")
)

// A File is somebody else's lease file.
type File struct {
	Lease clientv3.LeaseID

	folder Folder
	name   string
	file   *os.File
	info   fs.FileInfo
	text   string
}

// Open reads a lease file, and fails unless it can be trusted.
func (d Folder) Open(name string) (*File, error) {
	folder, err := d.Stat()
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(string(d), name), openFlags, 0)
	if err != nil {
		return nil, err
	}
	f := &File{folder: d, name: name, file: file}
	// Only those who may enter the folder can use their right to write to the file.
	if err := f.read(folder.Mode() & 0o011 << 1); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return f, nil
}

func (f *File) read(forbidden fs.FileMode) (err error) {
	if f.info, err = trusted(f.file, forbidden); err != nil {
		return err
	}
	if !f.info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", f.file.Name())
	}
	text, err := io.ReadAll(io.LimitReader(f.file, maxSize))
	if err != nil {
		return err
	}
	f.text = string(text)
	first, _, _ := strings.Cut(f.text, "\n")
	if f.Lease = clientv3.LeaseID(parseHex(first)); f.Lease == clientv3.NoLease {
		err = fmt.Errorf("the first line of %s is not a lease ID in hexadecimal", f.file.Name())
		if f.TryLock() {
			f.Unlock()
			return fmt.Errorf("%w, and %w", err, errAbandoned)
		}
	}
	return err
}

// parseHex returns 0 for anything but a number.
func parseHex(text string) uint64 {
	n, err := strconv.ParseUint(strings.TrimPrefix(strings.TrimSpace(text), "0x"), 16, 64)
	if err != nil {
		return 0
	}
	return n
}

// field returns the value of one of the optional lines.
func (f *File) field(name string) (value string, found bool) {
	_, rest, found := strings.Cut(f.text, "\n"+name+" ")
	value, _, _ = strings.Cut(rest, "\n")
	return value, found
}

// Same reports whether both are one file, and said the same when they were opened.
func (f *File) Same(other *File) bool { return os.SameFile(f.info, other.info) && f.text == other.text }

// Current reports whether the file is still in its folder, unchanged and trusted. An owner that has
// removed or replaced it may well be alive.
func (f *File) Current() bool {
	now, err := f.folder.Open(f.name)
	if err != nil {
		return false
	}
	defer now.Close()
	return f.Same(now)
}

// Close gives up the lock, if the caller has it.
func (f *File) Close() {
	f.Unlock() // A child that is being started has a copy of the descriptor.
	_ = f.file.Close()
}

// Reap revokes the lease and removes the file, whose lock the caller has. It waits through outages of etcd.
func (f *File) Reap(ctx context.Context, client *clientv3.Client) (revoked bool, err error) {
	if !f.Current() {
		return false, nil
	}
	if cluster, named := f.field("cluster"); named {
		state, err := retry.Send(ctx, client, func(ctx context.Context, via *connect.Route) (*clientv3.LeaseTimeToLiveResponse, error) {
			return via.TimeToLive(ctx, f.Lease)
		})
		if err != nil {
			return false, err
		}
		if state.GetClusterId() != parseHex(cluster) {
			return false, ErrOtherCluster
		}
	}
	if from, named := f.field("origin"); named && from != origin(f.info) {
		return false, cmp.Or(f.remove(), ErrOtherOrigin)
	}
	_, err = retry.Send(ctx, client, func(ctx context.Context, via *connect.Route) (*clientv3.LeaseRevokeResponse, error) {
		return via.Revoke(ctx, f.Lease)
	})
	if err != nil && !errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return false, err
	}
	return err == nil, f.remove()
}

func (f *File) remove() error {
	if !f.Current() { // A new owner may have taken the name meanwhile.
		return nil
	}
	if err := os.Remove(f.file.Name()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
