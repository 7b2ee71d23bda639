// Package reaper waits on every lease file of a folder, and revokes a lease as soon as its owner is dead.
// It serves "etcdlab reap", and the experiments that run a reaper beside their holders.
package reaper

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/leasefile"
)

const (
	// folderTick is how often to check that the folder is still the one that is watched.
	folderTick = time.Second
	// pollTick takes its place when the kernel has no watch to spare.
	pollTick = 20 * time.Millisecond
	// refusalPause is the wait after etcd has refused a revocation. Once the lease has expired, it no longer does.
	refusalPause = 5 * time.Second
	// maxWaits keeps the threads that wait for a lock within the usual limits of Go and systemd. Further files queue.
	maxWaits = 4000
)

// Config says what to reap.
type Config struct {
	Folder leasefile.Folder
	Client *clientv3.Client
	// Delay is the time from an owner's death to the revocation.
	Delay time.Duration
	Log   *slog.Logger
}

type reaper struct {
	Config
	waits chan struct{}

	mu sync.Mutex
	// files has the latest file of each name, until it has been dealt with.
	files map[string]*leasefile.File
	// living counts, for each lease, the files that have not been found unlocked, even if they have lost their name.
	living map[clientv3.LeaseID]int
	died   *sync.Cond
}

// Run reaps until ctx ends, or the folder can no longer be trusted. A goroutine stays behind for each
// file that is still locked then, and ends with the file's owner.
func Run(ctx context.Context, config Config) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := &reaper{Config: config, waits: make(chan struct{}, maxWaits), files: map[string]*leasefile.File{}, living: map[clientv3.LeaseID]int{}}
	r.died = sync.NewCond(&r.mu)
	var events <-chan fsnotify.Event
	var overflows <-chan error
	watch := func(string) error { return errors.ErrUnsupported }
	if watcher, err := fsnotify.NewWatcher(); err == nil {
		defer watcher.Close()
		events, overflows, watch = watcher.Events, watcher.Errors, watcher.Add
	}
	ticker := time.NewTicker(folderTick)
	defer ticker.Stop()
	var listed fs.FileInfo
	for polling := false; ; {
		switch now, err := r.Folder.Stat(); {
		case errors.Is(err, fs.ErrNotExist): // The next holder makes it again.
			listed = nil
		case err != nil:
			return err
		case listed == nil || !os.SameFile(listed, now) || polling && !now.ModTime().Equal(listed.ModTime()):
			if listed, polling = now, watch(string(r.Folder)) != nil; polling {
				ticker.Reset(pollTick)
			}
			names, _ := r.Folder.Names()
			r.follow(ctx, names...)
		}
		select {
		case event := <-events:
			if event.Name == string(r.Folder) {
				listed = nil
			} else if strings.HasSuffix(event.Name, leasefile.Suffix) {
				r.follow(ctx, filepath.Base(event.Name))
			}
		case err := <-overflows:
			r.Log.Debug("listing the folder again", "error", err)
			listed = nil
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
	}
}

// follow starts to wait on those of the files that are new. All are counted before any is reaped.
func (r *reaper) follow(ctx context.Context, names ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range names {
		f, err := r.Folder.Open(name)
		if err != nil {
			if !errors.Is(err, fs.ErrNotExist) {
				delete(r.files, name) // What was known under this name must not hide it from checkUnshared.
				r.Log.Warn("left alone", "file", name, "error", err)
			}
			continue
		}
		if known := r.files[name]; known != nil && known.Same(f) {
			f.Close()
			continue
		}
		r.files[name] = f
		r.living[f.Lease]++
		go func() {
			r.serve(ctx, f, r.Log.With("file", name, "lease", strconv.FormatUint(uint64(f.Lease), 16)))
			r.mu.Lock()
			defer r.mu.Unlock()
			if f.Close(); r.files[name] == f {
				delete(r.files, name)
			}
		}()
	}
}

// serve keeps the file's lock from the delay to the revocation, so that neither another reaper nor a
// holder that has restarted cuts the delay short.
func (r *reaper) serve(ctx context.Context, f *leasefile.File, log *slog.Logger) {
	if err := r.awaitDeath(f); err != nil {
		log.Warn("left alone", "error", err)
		return
	}
	for warned := false; f.Current() && await.Sleep(ctx, r.Delay) == nil; warned = true {
		revoked, err := false, r.checkUnshared(f)
		if err == nil {
			revoked, err = f.Reap(ctx, r.Client)
		}
		if errors.Is(err, leasefile.ErrOtherOrigin) {
			log.Warn("not revoked", "error", err)
			return
		}
		if revoked {
			log.Info("revoked")
		}
		if err != nil && !warned && ctx.Err() == nil {
			log.Warn("left alone", "error", err)
		}
		if f.Unlock(); err == nil || errors.Is(err, leasefile.ErrOtherCluster) || await.Sleep(ctx, refusalPause) != nil || r.lock(f) != nil {
			return
		}
	}
}

var errShared = errors.New("another file of its lease is locked")

// checkUnshared looks for a file of the same lease that came during the delay, or whose event has yet to be read,
// and for a file whose lease cannot be told.
func (r *reaper) checkUnshared(f *leasefile.File) error {
	names, err := r.Folder.Names()
	if err != nil {
		return err
	}
	r.mu.Lock()
	shared := r.living[f.Lease] > 0
	names = slices.DeleteFunc(names, func(name string) bool { return r.files[name] != nil })
	r.mu.Unlock()
	for _, name := range names {
		if other, err := r.Folder.Open(name); err == nil {
			shared = shared || other.Lease == f.Lease && !other.TryLock()
			other.Close()
		} else if veto := leasefile.Veto(err); veto != nil {
			return veto
		}
	}
	if shared {
		return errShared
	}
	return nil
}

// awaitDeath returns with the file's lock, once no other file of the same lease is locked either.
// Several processes may share a lease, or this file may be a copy.
func (r *reaper) awaitDeath(f *leasefile.File) error {
	if err := r.lock(f); err != nil {
		return err // The lease goes on counting as alive.
	}
	r.mu.Lock()
	if r.living[f.Lease]--; r.living[f.Lease] == 0 {
		delete(r.living, f.Lease)
		r.died.Broadcast()
		r.mu.Unlock()
		return nil
	}
	f.Unlock()
	for r.living[f.Lease] > 0 {
		r.died.Wait()
	}
	r.mu.Unlock()
	return r.lock(f)
}

func (r *reaper) lock(f *leasefile.File) error {
	if f.TryLock() {
		return nil
	}
	r.waits <- struct{}{}
	defer func() { <-r.waits }()
	return f.Lock()
}
