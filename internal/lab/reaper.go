package lab

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/etcdlab/etcdlab/internal/client/leasefile"
	"github.com/etcdlab/etcdlab/internal/client/leasefile/reaper"
)

// LeaseDir returns a folder for lease files, on which a reaper runs until the sandbox closes.
func (s *Sandbox) LeaseDir() (string, error) { return s.leaseDir() }

func (s *Sandbox) startReaper() (string, error) {
	folder, err := leasefile.OpenFolder(filepath.Join(s.lab.workspace.Folder, "leases-"+rand.Text()[:10]))
	if err != nil {
		return "", fmt.Errorf("--reap keeps its files in TMPDIR: %w", err)
	}
	s.OnClose(func() { _ = os.RemoveAll(string(folder)) })
	client, err := s.Connect()
	if err != nil {
		return "", err
	}
	client.ActiveConnection().Connect() // A real reaper has been connected for long when a holder dies.
	go func() {
		if err := reaper.Run(s.ctx, reaper.Config{Folder: folder, Client: client, Log: slog.New(slog.DiscardHandler)}); err != nil {
			s.Fail(fmt.Errorf("the reaper stopped: %w", err))
		}
	}()
	return string(folder), nil
}
